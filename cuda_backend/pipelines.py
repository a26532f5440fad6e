"""A loop with a circular buffer as CUDA text."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from cuda_backend.scalars import C_TYPES
from cuda_backend.values import ValuePrinter
from idxverify.expr import TRUE, var
from idxverify.ir import VECTOR_BYTES, Barrier, Buffer, For, Statement
from idxverify.ir.nodes import Fetch, Pipeline, Wait


class PipelinePrinter:
    def __init__(
        self, printer: ValuePrinter, print_body: Callable[[Sequence[Statement]], None]
    ) -> None:
        self._printer, self._text, self._print_body = printer, printer.text, print_body

    def loop(self, loop: For, pipeline: Pipeline) -> None:
        printer, text = self._printer, self._text
        printer.staged.update(loop.staged)
        for buffer in loop.staged:
            each = int(buffer.index_extents[0])
            each += -each % (VECTOR_BYTES // buffer.dtype.itemsize)  # so that all are aligned
            array = f"{self._stages_of(buffer)}[{pipeline.stages}][{each}]"
            text.line(f"alignas(16) __shared__ {C_TYPES[buffer.dtype.name]} {array};")
        fetch, turn = text.identifier((loop, "fetch"), "fetch"), printer.index(var(loop.name))
        with text.block(f"const auto {fetch} = [&](Index {turn})", end=";"):
            self._take_stage(loop, pipeline)
            self._print_body(loop.copies)
        self._steps(pipeline.prologue, fetch)
        with printer.loop(loop):
            self._steps(pipeline.each_turn, fetch)
            self._take_stage(loop, pipeline)
            self._print_body(loop.rest)

    def _stages_of(self, buffer: Buffer) -> str:
        return self._text.identifier((buffer, "stages"), f"{buffer.name}_stages")

    def _take_stage(self, loop: For, pipeline: Pipeline) -> None:
        stage = f"(UIndex){self._printer.index(var(loop.name))} % {pipeline.stages}"
        for buffer in loop.staged:
            pointer = f"{C_TYPES[buffer.dtype.name]}* const {self._printer.pointer(buffer)}"
            self._text.line(f"{pointer} = {self._stages_of(buffer)}[{stage}];")

    def _steps(self, steps: Sequence[Fetch | Wait | Barrier], fetch: str) -> None:
        text, index = self._text, self._printer.index
        for step in steps:
            match step:
                case Barrier():
                    text.line("__syncthreads();")
                case Wait():
                    text.line(f"wait_for_fetches<{step.pending}>();")
                case Fetch(turn, guard):
                    with nullcontext() if guard is TRUE else text.block(f"if ({index(guard)})"):
                        text.line(f"{fetch}({index(turn)});")
                    text.line("end_fetch();")

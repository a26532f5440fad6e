"""A program as CUDA source. It prints the IR as it stands, and decides nothing."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from cuda_backend import scalars
from cuda_backend.fences import fenced_statements
from cuda_backend.indices import IndexPrinter, division_constants
from cuda_backend.packing import packed_buffers
from cuda_backend.pipelines import PipelinePrinter
from cuda_backend.prelude import prelude_for
from cuda_backend.scalars import C_TYPES
from cuda_backend.text import Text
from cuda_backend.values import ValuePrinter
from cuda_backend.vectors import VectorPrinter
from cuda_backend.zeroing import zeroed_buffers
from idxverify import limits
from idxverify.arith import Scope
from idxverify.expr import (
    ONE,
    ZERO,
    Evaluator,
    Expr,
    Op,
    Point,
    evaluate,
    operands,
    product,
    var,
)
from idxverify.ir import (
    BLOCK_AXES,
    PARALLEL_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Buffer,
    Combine,
    Evaluate,
    For,
    If,
    Program,
    Statement,
    Store,
    parallel_extents,
    stores_in,
)
from idxverify.ir.calls import Layout
from idxverify.ir.footprint import join_of
from idxverify.ir.nodes import Pipeline, lookups_in

_INDEX_TYPES = {"int32": ("int", "unsigned"), "int64": ("long long", "unsigned long long")}


@dataclass(frozen=True, eq=False)
class Entry:
    """One __global__ function. It takes the pointers of all global buffers, then `scalars`."""

    name: str
    program: Program
    extents: tuple[Expr, ...]  # of the grid and of the block
    divisors: tuple[Expr, ...]
    used_sizes: tuple[str, ...]

    def dimensions(self, sizes: Point) -> list[int]:
        return Evaluator(*self.extents)(sizes)

    def scalars(
        self, layouts: Sequence[Layout], sizes: Point, index_errors: int = 0
    ) -> list[tuple[str, int]]:
        """Each one's NumPy type and value, in the order of the parameters."""
        program, index = self.program, self.program.index_type
        inputs = zip(program.inputs, layouts, strict=True)
        strided = (layout for buffer, layout in inputs if buffer.strided)
        found = [("int64", stride) for layout in strided for stride in layout.strides]
        found += [(index, sizes[name]) for name in self.used_sizes]
        for divisor in self.divisors:
            # Where it is not positive, the checker has shown that no thread reaches the division.
            value = max(evaluate(divisor, sizes) or 1, 1)
            multiplier, shift = division_constants(value, int(index.removeprefix("int")))
            found += [(f"u{index}", multiplier), ("int32", shift)]
        return [*found, ("uint64", index_errors)] if program.gathers else found


class Passing(NamedTuple):
    floats: int = 0  # so many of the last inputs have no axes, and are passed by value
    in_place: tuple[tuple[int, int], ...] = ()  # each output that is in an input's memory, and that


_PLAINLY = Passing()


@dataclass(frozen=True, eq=False)
class Source:
    text: str
    entries: tuple[Entry, ...]
    passing: Passing = _PLAINLY


def emit(program: Program, passing: Passing = _PLAINLY) -> Source:
    functions = [_Function(program, kernel, body, passing) for kernel, body in program.launches]
    code = "\n\n".join(function.code for function in functions)
    signed, unsigned = _INDEX_TYPES[program.index_type]
    types = f"typedef {signed} Index;\ntypedef {unsigned} UIndex;"
    text = "\n\n".join([types, *prelude_for(code), code]) + "\n"
    return Source(text, tuple(function.entry for function in functions), passing)


def _launch_bounds(program: Program, body: Sequence[Statement], threads: Expr) -> str:
    """A hint is not checked, so one that is less than a block might be is ignored."""
    sizes, resident = Scope(program.assumptions), program.hints.resident_threads
    is_first = body is program.launches[0].body
    if resident and is_first and (resident == limits.THREADS or sizes.holds(threads <= resident)):
        return f"{resident}, 1"
    return str(int(min(sizes.range(threads).high, limits.THREADS)))


class _Function:
    def __init__(
        self, program: Program, name: str, body: Sequence[Statement], passing: Passing
    ) -> None:
        self._program, self._text = program, Text()
        self._by_value = program.inputs[len(program.inputs) - passing.floats :]
        pairs = (
            (program.outputs[output], program.inputs[input]) for output, input in passing.in_place
        )
        self._overlapping = {buffer for pair in pairs for buffer in pair}
        self._index = IndexPrinter(program, self._text)
        self._grid = parallel_extents(body)
        extents = tuple(self._grid.get(axis, ONE) for axis in (*BLOCK_AXES, *THREAD_AXES))
        self._block, self._zeroed = extents[3:], zeroed_buffers(body)
        self._printer = ValuePrinter(self._text, self._index, packed_buffers(body))
        for buffer in self._by_value:
            array = f"const {C_TYPES[buffer.dtype.name]} {self._printer.pointer(buffer)}[]"
            self._text.line(f"{array} = {{{self._value_of(buffer)}}};")
        if body is program.launches[0].body:
            self._prefetch()
        gathers = any(lookups_in(store.value) for store in stores_in(body))
        if gathers:
            self._text.line("bool any_outside = false;")
        self._statements(body)
        if gathers:
            self._text.line("if (any_outside) *index_errors = 1;")
        sizes = tuple(size for size in program.sizes if self._text.has_identifier(var(size)))
        self.entry = Entry(name, program, extents, tuple(self._index.divisors), sizes)
        bounds = _launch_bounds(program, body, product(self._block))
        parameters = ",\n    ".join(self._parameters(sizes))
        head = (
            f'extern "C" __global__ void __launch_bounds__({bounds}) {name}(\n    {parameters}) {{'
        )
        self.code = "\n".join([head, *self._text.lines, "}"])

    def _prefetch(self) -> None:
        """No proof covers an array's size here, so it must be a plain product, in 64 bits."""
        for buffer, lead in self._program.hints.prefetches.items():
            factors = [factor for extent in buffer.shape for factor in operands(extent, Op.MUL)]
            if not any(factor.args for factor in factors):
                size = " * ".join(["1LL", *map(self._index, factors)])
                self._text.line(f"prefetch_share({self._printer.pointer(buffer)}, {size}, {lead});")

    def _value_of(self, buffer: Buffer) -> str:
        return self._text.identifier((buffer, "value"), f"{buffer.name}_value")

    def _parameters(self, sizes: Sequence[str]) -> Iterator[str]:
        program = self._program
        for buffer in (*program.inputs, *program.outputs, *program.scratch):
            const = "const " if buffer in program.inputs else ""
            c_type, name = C_TYPES[buffer.dtype.name], self._printer.pointer(buffer)
            if buffer in self._by_value:
                yield f"{c_type} {self._value_of(buffer)}"
            else:
                restrict = "" if buffer in self._overlapping else " __restrict__"
                yield f"{const}{c_type}*{restrict} {name}"
        for buffer in (buffer for buffer in program.inputs if buffer.strided):
            for axis in range(len(buffer.shape)):
                yield f"long long {self._printer.stride(buffer, axis)}"
        yield from (f"Index {self._index(var(size))}" for size in sizes)
        for number in range(len(self._index.divisors)):
            yield from (f"UIndex multiplier{number}", f"int shift{number}")
        if program.gathers:
            yield "int* index_errors"

    def _statements(self, body: Sequence[Statement]) -> None:
        text, fenced = self._text, fenced_statements(body)
        for statement in body:
            if statement in fenced:
                text.line("start_loads();")
            match statement:
                case For(binding="vectorize"):
                    for store in statement.body:
                        assert isinstance(store, Store)
                        with self._scope_of(store):
                            VectorPrinter(self._printer, statement).store(store)
                case For(pipeline=Pipeline() as pipeline):
                    PipelinePrinter(self._printer, self._statements).loop(statement, pipeline)
                case For() if statement.binding in PARALLEL_AXES:
                    with text.block("") if len(body) > 1 else nullcontext():
                        name = self._index(var(statement.name))
                        text.line(f"const Index {name} = {statement.binding};")
                        self._statements(statement.body)
                case For() if statement.extent is ONE:
                    with text.block("") if len(body) > 1 else nullcontext():
                        text.variables[var(statement.name)] = self._index(ZERO)
                        self._statements(statement.body)
                case For():
                    with self._printer.loop(statement):
                        self._statements(statement.body)
                case If():
                    with text.block(f"if ({self._index(statement.condition)})"):
                        self._statements(statement.then)
                    if statement.otherwise:
                        with text.block("else"):
                            self._statements(statement.otherwise)
                case Store():
                    with self._scope_of(statement):
                        self._printer.store(statement)
                case Allocate():
                    self._allocate(statement)
                case Evaluate():
                    self._index(statement.expr, named=True)
                case Barrier():
                    text.line("__syncthreads();")
                case Combine():
                    self._combine(statement)

    def _scope_of(self, store: Store) -> AbstractContextManager[None]:
        """Another store can give a lookup the same name."""
        return self._text.block("") if lookups_in(store.value) else nullcontext()

    def _allocate(self, allocation: Allocate) -> None:
        buffer, fill = allocation.buffer, allocation.fill
        name, c_type = self._printer.pointer(buffer), C_TYPES[buffer.dtype.name]
        [size] = buffer.index_extents
        if buffer in self._printer.packed:
            self._text.line(f"Packed<{c_type}, {size}> {name};")
        else:
            place = "alignas(16) __shared__ " if buffer.memory == "shared" else ""
            start = " = {}" if fill is None and buffer in self._zeroed else ""
            self._text.line(f"{place}{c_type} {name}[{size}]{start};")
        if fill is not None:
            self._for_each_slot(buffer, scalars.literal(fill.value, fill.dtype))

    def _for_each_slot(self, buffer: Buffer, value: str) -> None:
        if buffer.index_extents[0] is not ONE:
            self._text.line("#pragma unroll")
        self._text.line(f"for (auto& slot : {self._printer.pointer(buffer)}) slot = {value};")

    def _combine(self, combine: Combine) -> None:
        join = join_of(combine, self._grid)
        across = (str(axis in join.axes).lower() for axis in THREAD_AXES)
        template = ", ".join(
            [combine.function.capitalize(), str(join.width), str(join.parts), *across]
        )
        block = ", ".join(f"(int)({self._index(extent)})" for extent in self._block)
        self._for_each_slot(combine.buffer, f"combine<{template}>(slot, {block})")

"""A kernel as a .cu file and a header, with a C++ launcher that chooses among its variants."""

import re
from collections.abc import Iterator, Sequence
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

from cuda_backend.emit import Entry, Passing, emit
from cuda_backend.text import Text
from cuda_backend.tracing.scalars import Argument, Computed, Float, Size
from idxverify import lower
from idxverify.errors import InputError, ScheduleError
from idxverify.expr import Expr, Op, conjunction, postorder, product
from idxverify.ir import VECTOR_BYTES, Buffer, Program, stores_in

_IN_CPP = {
    Op.NEG: "neg({0})",
    Op.ADD: "add({0}, {1})",
    Op.SUB: "sub({0}, {1})",
    Op.MUL: "mul({0}, {1})",
    Op.BITAND: "common_bits({0}, {1})",
    Op.DIV: "floor_of({0}, {1})",
    Op.UDIV: "floor_of({0}, {1})",
    Op.MOD: "modulo({0}, {1})",
    Op.UMOD: "modulo({0}, {1})",
    Op.CEILDIV: "ceiling_of({0}, {1})",
    Op.MIN: "least({0}, {1})",
    Op.MAX: "most({0}, {1})",
    Op.ABS: "most({0}, neg({0}))",
    Op.LT: "less({0}, {1})",
    Op.GT: "less({1}, {0})",
    Op.LE: "opposite(less({1}, {0}))",
    Op.GE: "opposite(less({0}, {1}))",
    Op.EQ: "same({0}, {1})",
    Op.NE: "opposite(same({0}, {1}))",
    Op.NOT: "opposite({0})",
    Op.AND: "choose({0}, {1}, 0)",
    Op.OR: "choose({0}, 1, {1})",
    Op.SELECT: "choose({0}, {1}, {2})",
}
# C++'s keywords, and the names that the file uses itself.
_RESERVED = re.compile(
    r"align(as|of)|(and|or|xor|not)(_eq)?|asm|auto|bit(and|or)|bool|break|case|catch|char(\d+_t)?"
    r"|class|compl|concept|const(eval|expr|init)?|(const|dynamic|reinterpret|static)_cast|continue"
    r"|co_(await|return|yield)|decltype|default|delete|do|double|else|enum|explicit|export|extern"
    r"|false|float|for|friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|nullptr"
    r"|operator|private|protected|public|register|requires|return|short|(un)?signed|sizeof"
    r"|static(_assert)?|struct|switch|template|this|thread_local|throw|true|try|type(def|id|name)"
    r"|union|using|virtual|void|volatile|wchar_t|while|main|std|host|variant\d+"
)
_HEADERS = ("cmath", "initializer_list", "numeric", "vector")


def export(
    variants: lower.Variants, path: str | PathLike[str], floats: Sequence[Float] = ()
) -> None:
    stem = Path(path).with_suffix("")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", stem.name) or _RESERVED.fullmatch(stem.name):
        raise InputError(
            f"The file's name is the launcher's, so it must be one that is free in C++, unlike "
            f"{stem.name!r}."
        )
    programs = [variant.program for variant in variants if variant.unproved is None]
    if not programs:
        raise ScheduleError(f"The kernel is not proved safe:\n{variants.first.objection()}")
    launcher = _Launcher(stem.name, variants, programs, floats)
    texts = {".h": launcher.header(), ".cu": launcher.source()}
    try:
        for suffix, text in texts.items():
            stem.with_suffix(suffix).write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {error.filename}: {error.strerror}.") from None


class _Launcher:
    def __init__(
        self,
        name: str,
        variants: lower.Variants,
        programs: Sequence[Program],
        floats: Sequence[Float],
    ) -> None:
        self._name, self._programs, self._floats = name, programs, floats
        self._signature, self._text = variants.signature, Text()
        self._arrays = self._signature.inputs[: len(self._signature.inputs) - len(floats)]
        self._outputs = programs[0].outputs
        self._variables = {size: self._identifier("size", size) for size in self._signature.sizes}
        for array in self._arrays:
            for member in ("contiguous", "contiguous_rows", "pitch", "address"):
                self._variables[f"{array.name}.{member}"] = f"{self._layout(array)}.{member}"
        for number in self._signature.inputs[len(self._arrays) :]:  # a float has every layout
            self._variables |= {
                f"{number.name}.{x}": "1" for x in ("contiguous", "contiguous_rows")
            }

    def _identifier(self, role: str, name: str) -> str:
        suffix = "" if role in ("size", "input", "output", "float") else f"_{role}"
        return self._text.identifier((role, name), name + suffix)

    def _layout(self, array: Buffer) -> str:
        return self._identifier("layout", array.name)

    def _parameters(self) -> list[tuple[str, str]]:
        """Each with a comment."""
        found = [(f"int64_t {self._variables[size]}", "") for size in self._signature.sizes]
        for array in self._arrays:
            found.append(
                (f"const void* {self._identifier('input', array.name)}", self._kind(array))
            )
            strides = f"const int64_t* {self._identifier('strides', array.name)}"
            found.append((strides, "in elements, or null if it is contiguous"))
        arguments = sorted(
            {x.position: x.name for number in self._floats for x in _arguments(number)}.items()
        )
        found += [(f"double {self._identifier('float', name)}", "") for _, name in arguments]
        found += [
            (f"void* {self._identifier('output', x.name)}", self._kind(x)) for x in self._outputs
        ]
        if self._programs[0].gathers:
            found.append(("int* index_errors", "on the GPU; set to 1 if an index is out of range"))
        return [*found, ("cudaStream_t stream", "")]

    def _kind(self, array: Buffer) -> str:
        kind = f"{array.dtype}{list(array.shape)}"
        kind += f" with strides {list(array.spacing.strides)}" if array.spacing else ""
        return re.sub(r"[^\w *+/%(),\[\]-]", "", kind)

    def header(self) -> str:
        *others, (last, _) = self._parameters()
        is_spaced = any(output.spacing for output in self._outputs)
        layout = "contiguous unless strides are given" if is_spaced else "contiguous"
        lines = [f"    {text},{f'  // {comment}' if comment else ''}" for text, comment in others]
        return "\n".join(
            [
                f"// Build {self._name}.cu with: nvcc -std=c++17 --fmad=false -arch=sm_90",
                "#pragma once",
                "#include <cuda_runtime.h>",
                "#include <stdint.h>",
                "",
                f"// Outputs are {layout}, aligned to {VECTOR_BYTES} bytes, and overlap nothing.",
                "// At sizes that no proof covers it only gives cudaErrorInvalidValue.",
                f"cudaError_t {self._name}(",
                *lines,
                f"    {last});",
                "",
            ]
        )

    def source(self) -> str:
        text, kernels = self._text, []
        needs = conjunction(need.condition for need in self._signature.requirements)
        with text.block(f"if (!{self._exact(needs)})"):
            text.line("return cudaErrorInvalidValue;")
        for output in self._outputs:
            address = f"(uintptr_t){self._identifier('output', output.name)}"
            text.line(f"if ({address} % {VECTOR_BYTES}) return cudaErrorInvalidValue;")
        for array in self._arrays:
            given = (self._identifier(role, array.name) for role in ("input", "strides"))
            shape = ", ".join(map(self._exact, array.shape))
            arguments = f"{', '.join(given)}, {{{shape}}}, {array.dtype.itemsize}"
            text.line(f"const Layout<{len(array.shape)}> {self._layout(array)}({arguments});")
        text.line("Launches launches(stream);")
        for number, program in enumerate(self._programs):
            emitted = emit(program, Passing(len(self._floats)))
            body = emitted.text.replace('extern "C" ', "")
            kernels.append(f"namespace variant{number} {{\n{body}}}\n")
            with text.block(
                f"if ({self._exact(conjunction([*program.assumptions, program.condition]))})"
            ):
                self._run(program, f"variant{number}", emitted.entries)
        text.line("return cudaErrorInvalidValue;")
        parameters = ", ".join(declared for declared, _ in self._parameters())
        return "\n".join(
            [
                f'#include "{self._name}.h"',
                *(f"#include <{header}>" for header in _HEADERS),
                "\nnamespace {\nnamespace host {",
                resources.files(__package__).joinpath("export.hpp").read_text("utf-8"),
                "}\n",
                *kernels,
                f"}}\n\ncudaError_t {self._name}({parameters}) {{\n  using namespace host;",
                *text.lines,
                "}\n",
            ]
        )

    def _run(self, program: Program, namespace: str, entries: Sequence[Entry]) -> None:
        text = self._text
        written = [self._identifier("output", output.name) for output in self._outputs]
        for buffer in program.scratch:
            written.append(name := text.temporary())
            text.line(f"void* {name} = launches.scratch({self._bytes(buffer)});")
        added_to = {store.buffer for store in stores_in(program.body) if store.accumulate}
        for name, buffer in zip(written, (*program.outputs, *program.scratch), strict=True):
            if buffer in added_to:
                text.line(f"launches.zero({name}, {self._bytes(buffer)});")
        inputs = [self._identifier("input", array.name) for array in self._arrays]
        inputs += map(self._float, self._floats)
        for entry in entries:
            arguments = ", ".join([*inputs, *written, *self._scalars(entry)])
            extents = ", ".join(map(self._exact, entry.extents))
            text.line(f"launches.run({namespace}::{entry.name}, {{{extents}}}, {arguments});")
        text.line("return launches.status;")

    def _scalars(self, entry: Entry) -> Iterator[str]:
        """As `Entry.scalars` gives them."""
        for array, buffer in zip(self._arrays, entry.program.inputs, strict=False):
            axes = range(len(buffer.shape) if buffer.strided else 0)
            yield from (f"{self._layout(array)}.strides[{axis}]" for axis in axes)
        yield from map(self._variables.__getitem__, entry.used_sizes)
        for divisor in map(self._exact, entry.divisors):
            yield f"multiplier_for({divisor}, {entry.program.index_type.removeprefix('int')})"
            yield f"shift_for({divisor})"
        if entry.program.gathers:
            yield "index_errors"

    def _bytes(self, buffer: Buffer) -> str:
        return self._exact(product(buffer.index_extents) * buffer.dtype.itemsize)

    def _exact(self, root: Expr) -> str:
        """The name of an `Exact` that holds it."""
        known: Any = self._text.variables
        for node in postorder(root, done=known):
            if node.op is Op.VAR:
                known[node] = f"Exact({self._variables[node.name]})"
            elif not node.args:
                fits = abs(node.value) < 2**63
                known[node] = f"Exact({int(node.value)}LL)" if fits else "Exact(0, false)"
            elif node.op in _IN_CPP:
                self._text.declare(
                    node, "Exact", _IN_CPP[node.op].format(*(known[x] for x in node.args))
                )
            else:
                raise InputError(f"A launcher in C++ cannot compute {node}.")
        return str(known[root])

    def _float(self, number: Any) -> str:
        if isinstance(number, Argument):
            return self._identifier("float", number.name)
        if isinstance(number, Computed):
            left, right = self._float(number.left), self._float(number.right)
            return (
                f"std::pow({left}, {right})"
                if number.sign == "**"
                else f"({left} {number.sign} {right})"
            )
        if isinstance(number, Size):
            return f"(double){self._exact(number.expr)}.value"
        return repr(float(number)).replace("inf", "INFINITY").replace("nan", "NAN")


def _arguments(number: Any) -> list[Argument]:
    if isinstance(number, Computed):
        return [*_arguments(number.left), *_arguments(number.right)]
    return [number] if isinstance(number, Argument) else []

"""The axes of a block."""

import ast
from contextlib import suppress

from idxverify.expr import Expr, var, variables
from idxverify.expr.parse import PlacedError
from idxverify.formats.tvm.data import ValueReader
from idxverify.formats.tvm.machine_types import Integer, block_axis, common_type, literal
from idxverify.formats.tvm.names import Names
from idxverify.formats.tvm.syntax import arguments, intrinsic, refuse, target_names

AXES = {f"axis.{kind}" for kind in ("spatial", "S", "reduce", "R", "scan", "opaque")}


class Axes:
    def __init__(self, names: Names, values: ValueReader) -> None:
        self._names, self._values = names, values
        self.first_step: list[Expr] = []  # that the block's reduction starts

    def axis(self, call: ast.Call) -> tuple[Integer, ast.expr]:
        """Its value, and where that is written."""
        given = arguments(call, "dom", "binding", "dtype")
        if "binding" not in given or "dom" not in given:
            refuse(call, "needs a range and a value")
        value, ends = self._values.index(given["binding"]), _ends(given["dom"])
        if intrinsic(call) in ("axis.reduce", "axis.R"):
            self._values.annotation(ends[-1])  # refuses a range in any other form
            start = self._values.index(ends[0]) if len(ends) == 2 else literal(0)
            self.first_step.append(value.expr == start.expr)
        # A range that cannot be read may be an int32.
        declared = literal(0).type
        with suppress(PlacedError):
            declared = common_type(*map(self._values.annotation, ends))
        value = block_axis(value, declared)
        self._names.pending += value.fits
        return value, given["binding"]

    def remap(self, target: ast.expr, call: ast.Call) -> None:
        given, names = arguments(call, "kinds", "bindings", "dtype"), target_names(target)
        loops = given.get("bindings")
        if not isinstance(loops, ast.List | ast.Tuple) or "kinds" not in given:
            refuse(call, "needs the kinds and a list of loops")
        kinds = self._names.text(given["kinds"])
        indices = list(map(self._values.index, loops.elts))
        if not len(kinds) == len(indices) == len(names):
            refuse(call, f"needs a kind and a loop for each of {len(names)} axes")
        for name, kind, index in zip(names, kinds, indices, strict=True):
            self._names.bind(name, index)
            used = variables(index.expr)
            counters = [loop.name for loop in self._names.loops if loop.name in used]
            if kind == "R" and counters:
                self.first_step.append(var(counters[-1]) == 0)


def _ends(span: ast.expr) -> list[ast.expr]:
    """Of an axis's range: an extent, a pair of ends, or a Range."""
    match span:
        case ast.Tuple([start, stop]) | ast.List([start, stop]):
            return [start, stop]
        case ast.Call(_, [start, stop], []) if "Range" in ast.unparse(span.func):
            return [start, stop]
    return [span]

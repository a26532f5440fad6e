"""The heads of TVMScript's loops, and the variables that they bind."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from idxverify.expr import ONE, ZERO, Expr, Op, ceildiv, fold, fold_top, var, variables
from idxverify.expr.machine import IntType
from idxverify.formats.tvm.data import ValueReader
from idxverify.formats.tvm.integers import rounded_up
from idxverify.formats.tvm.machine_types import (
    Integer,
    common_type,
    computed,
    converted,
    fits_of,
    literal,
)
from idxverify.formats.tvm.names import Names, Thread
from idxverify.formats.tvm.syntax import arguments, intrinsic, refuse, shape_owner, target_names
from idxverify.ir import PARALLEL_AXES, For

_BINDINGS = {
    "range": "serial",
    "serial": "serial",
    "unroll": "unroll",
    "parallel": "parallel",
    "vectorized": "parallel",
    "thread_binding": "parallel",
}


class Head(NamedTuple):
    """The variable takes `extent` values."""

    name: str
    type: IntType
    extent: Expr
    binding: str = "serial"
    start: Expr = ZERO
    step: Expr = ONE


class Loops:
    def __init__(self, names: Names, values: ValueReader) -> None:
        self._names, self._values = names, values
        self.variables: set[str] = set()  # of every loop so far

    def heads(self, node: ast.For, call: ast.Call) -> list[Head]:
        kind, names = intrinsic(call), target_names(node.target)
        is_grid = kind == "grid" and not call.keywords
        if not is_grid and kind not in _BINDINGS:
            refuse(call, "is not supported as a loop")
        extents = [n for given in call.args for n in self._extents(given)] if is_grid else []
        if len(names) != (count := len(extents) if is_grid else 1):
            refuse(node, f"has {len(names)} variables for {count} loops")
        if is_grid:
            return [Head(name, n.type, n.expr) for name, n in zip(names, extents, strict=True)]
        third = "thread" if kind == "thread_binding" else "step"
        given = arguments(call, "start", "stop", third, "step", "annotations")
        if kind == "thread_binding" and "thread" not in given and "stop" in given:
            given["thread"] = given.pop("stop")
        binding = self._names.text(given["thread"]) if "thread" in given else _BINDINGS[kind]
        return [self._range(names[0], call, given)._replace(binding=binding)]

    def launch(self, call: ast.Call, target: ast.expr | None) -> Head:
        if len(call.args) != 2:
            refuse(call, "needs a thread and an extent")
        given, extent = call.args[0], self._values.index(call.args[1])
        thread = self._names.bound.get(given.id) if isinstance(given, ast.Name) else None
        if isinstance(thread, Thread):
            target = target or given
        else:
            thread = Thread(self._names.text(given), extent.type)
        self._names.pending += converted(extent, thread.type).fits
        name = target.id if isinstance(target, ast.Name) else "thread"
        return Head(name, thread.type, extent.expr, thread.tag)

    def enter(self, heads: Sequence[Head], sizes: Sequence[str], place: ast.Call) -> list[For]:
        """Bind their variables in the current scope. The loops come without their bodies."""
        entered = []
        for head in heads:
            # Loops that are bound to one thread axis have one index between them.
            loop = next((x for x in self._names.loops if _share_an_axis(x, head)), None)
            if loop is None:
                name = self._unused(head.name, sizes)
                entered.append(loop := For(name, head.extent, (), head.binding, place.lineno))
                self._names.loops.append(loop)
                self.variables.add(name)
            elif loop.extent is not head.extent:
                refuse(place, f"has another extent than the {head.binding} around it")
            # It stays between the two ends, so it cannot overflow where they and the extent fit.
            value = fold_top(head.start + fold_top(var(loop.name) * head.step))
            self._names.bind(head.name, Integer(value, head.type))
        return entered

    def _extents(self, given: ast.expr) -> Sequence[Integer]:
        if isinstance(given, ast.Starred) and (owner := shape_owner(given.value)):
            return self._names.view(owner).shape
        return [self._values.index(given)]

    def _range(self, name: str, call: ast.Call, given: Mapping[str, ast.expr]) -> Head:
        ends = [self._values.index(given[key]) for key in ("start", "stop") if key in given]
        step = self._values.index(given["step"]) if "step" in given else literal(1)
        if not ends or step.expr.op is not Op.CONST or step.expr.value < 1:
            refuse(call, "needs an end, and a step that is a positive constant")
        if len(ends) == 1:
            # range(n) is T.serial(0, n), whose 0 is an int32.
            ends.insert(
                0, literal(0) if intrinsic(call) == "range" else replace(ends[0], expr=ZERO)
            )
        kind = IntType(common_type(*ends).bits, signed=all(end.type.signed for end in ends))
        start, stop, step = (converted(integer, kind) for integer in (*ends, step))
        length = computed(Op.SUB, stop, start)
        # TVM counts the steps, as `(stop + step - 1 - start) // step` or in the order written.
        self._names.pending += fits_of([rounded_up(length, step), rounded_up(stop, step)])
        extent = fold(ceildiv(stop.expr - start.expr, step.expr))
        return Head(name, kind, extent, start=start.expr, step=step.expr)

    def _unused(self, name: str, sizes: Sequence[str]) -> str:
        known = (meaning.expr for meaning in self._names.own() if isinstance(meaning, Integer))
        taken = {*variables(*known), *sizes, *self._names.size_types}
        taken.update(loop.name for loop in self._names.loops)
        while name in taken or self._names.is_outer_size(name):
            name += "_"
        return name


def _share_an_axis(loop: For, head: Head) -> bool:
    return head.binding in PARALLEL_AXES and loop.binding == head.binding

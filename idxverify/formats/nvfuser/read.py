"""Reading nvFuser's printed transforms into domains."""

import dataclasses
import re
from collections.abc import Sequence

from idxverify.arith import Scope
from idxverify.domain import (
    SWIZZLES,
    Allocation,
    Axis,
    Domain,
    Merge,
    Resize,
    Split,
    Swizzle,
    Transform,
)
from idxverify.domain.swizzles import bijective
from idxverify.errors import InputError
from idxverify.evidence.query import Query
from idxverify.expr import ZERO, Conditions, Expr, Op, as_conditions, fold, variables
from idxverify.expr.recipes import call
from idxverify.formats.c.plain import parse_extent
from idxverify.formats.nvfuser.allocation import strides_of
from idxverify.formats.nvfuser.launch import LaunchDimensions
from idxverify.formats.nvfuser.text import (
    PrintedAxis,
    PrintedTensor,
    PrintedTransform,
    fail,
    printed_dump,
)
from idxverify.prover import decide

_METADATA = re.compile(
    r"\( ?\( ?\( ?\( ?getMetaData\((\w+)\) ?\) ?\) ?\.logical_size ?\) ?\) ?(?=\[)"
)
_SWIZZLES = {kind.__name__: kind for kind in SWIZZLES.values()} | {"NoSwizzle": Swizzle}


def read_nvfuser(text: str, assume: Conditions = ()) -> dict[str, Domain]:
    """The domain of each tensor in a dump, by the tensor's name. Axes keep their printed names."""
    return read_tensors(text, assume)


def read_tensors(text: str, assume: Conditions, wanted: str | None = None) -> dict[str, Domain]:
    """Given the one that is wanted, others that cannot be read are left out."""
    if not isinstance(text, str):
        raise InputError(f"Expected the dump's text, not {type(text).__name__}. Use read_text().")
    facts = as_conditions(assume)
    arguments = (text, list(facts)) if facts else (text,)
    source = call("iv.read_nvfuser", *arguments)
    dump, expressions = printed_dump(text), _Expressions()
    if not dump.tensors:
        raise InputError(
            "Found no tensor. A dump has a line such as T1_l_float[iS2{4}, iS3{8}] and, right "
            "under it, its 'logical domain : (...)', as printTransforms() prints them."
        )
    alone: list[tuple[PrintedTensor, Domain]] = []
    for tensor in dump.tensors:
        try:
            alone.append((tensor, _TensorReader(tensor, expressions).domain(facts)))
        except InputError:
            # One that is bound to threads has a say in the size of everyone's block.
            if wanted in (None, tensor.name) or any(axis.binding for axis in tensor.axes()):
                raise
    dimensions = LaunchDimensions(dump.bound_axes, expressions.extent, [own for _, own in alone])
    domains: dict[str, Domain] = {}
    for tensor, own in alone:
        domain = dimensions.launched(tensor, own)
        domain._stored(own._stored_as)._recipe = (*source, f"[{tensor.name!r}]")
        if str(domains.setdefault(tensor.name, domain)) != str(domain):
            fail(tensor.line, f"{tensor.name} is printed twice, differently. Keep one of the two.")
    known = expressions.sizes()
    unknown = (name for name in variables(*facts) if name not in known)
    if (name := next(unknown, None)) is not None:
        raise InputError(f"An assumption names {name}, but the dump's sizes are {known}.")
    return domains


class _Expressions:
    """The dump's extents and widths, each read once."""

    def __init__(self) -> None:
        self._by_text: dict[str, Expr] = {}

    def sizes(self) -> list[str]:
        return variables(*self._by_text.values())

    def extent(self, axis: PrintedAxis) -> Expr:
        stored = axis.extent.partition(" ex ")[0]
        if " : " in stored and "?" not in stored:
            fail(axis.line, f"{axis.name} has a start or stop offset, which is not supported.")
        return self.read(stored, axis.line)

    def read(self, text: str, line: int) -> Expr:
        if text not in self._by_text:
            try:
                expr = parse_extent(_METADATA.sub(r"\1.size", text))
            except InputError as error:
                fail(line, f"Cannot read an extent or a width. {error}")
            if expr.is_condition:
                fail(line, f"{expr} is a condition, where an extent or a width should be.")
            self._by_text[text] = fold(expr)
        return self._by_text[text]


class _TensorReader:
    def __init__(self, tensor: PrintedTensor, expressions: _Expressions) -> None:
        self._tensor, self._expressions = tensor, expressions
        self._axes: dict[int, Axis] = {}
        self._stated: list[Expr] = []  # what the printed extents say about the scalars

    def domain(self, facts: Sequence[Expr]) -> Domain:
        tensor, lists = self._tensor, self._tensor.domains
        logical = self._first("logical", "rfactor", "root")
        loop = self._first("loop", "leaf", "header")
        if [axis.number for axis in loop] != [axis.number for axis in lists["header"]]:
            odd = _first_difference(loop, lists["header"])
            fail(odd.line, f"{tensor.name}'s header and its loop domain disagree at {odd.name}.")
        path = self._path(logical, loop)
        transforms = self._build(path, [*logical, *loop])
        logical_axes, loop_axes = (list(map(self._axis, axes)) for axes in (logical, loop))
        try:
            domain = Domain._of(logical_axes, loop_axes, transforms, [*facts, *self._stated])
        except InputError as error:
            fail(tensor.line, f"In {tensor.name}: {error}")
        try:
            return domain._stored(self._allocation(logical, domain.logical))
        except InputError as error:  # which stops only those who ask, since no plan needs it
            return domain._stored(f"The allocation of {tensor.name} cannot be read. {error}")

    def _allocation(self, logical: Sequence[PrintedAxis], own: tuple[Axis, ...]) -> Allocation:
        stored = self._first("allocation", "logical", "rfactor", "root")
        self._axes = {printed.number: axis for printed, axis in zip(logical, own, strict=True)}
        path = self._path(logical, stored)
        transforms = self._build(path, [*logical, *stored])
        axes = tuple(map(self._axis, stored))
        return Allocation(own, axes, strides_of(self._tensor, stored, axes), tuple(transforms))

    def _first(self, *names: str) -> tuple[PrintedAxis, ...]:
        for name in names:
            if (axes := self._tensor.domains.get(name)) is not None:
                numbers = [axis.number for axis in axes]
                repeated = (axis for axis in axes if numbers.count(axis.number) > 1)
                if (axis := next(repeated, None)) is not None:
                    fail(axis.line, f"{axis.name} stands twice in the {name} domain.")
                return axes
        return fail(self._tensor.line, f"{self._tensor.name} has no {names[0]} domain line.")

    def _distinct_transforms(self) -> list[PrintedTransform]:
        by_output: dict[int, PrintedTransform] = {}
        for transform in self._tensor.transforms:
            for axis in transform.outputs:
                if _signature(by_output.setdefault(axis.number, transform)) != _signature(
                    transform
                ):
                    fail(transform.line, f"Two different transforms make {axis.name}.")
        return list(dict.fromkeys(by_output.values()))

    def _path(
        self, logical: Sequence[PrintedAxis], loop: Sequence[PrintedAxis]
    ) -> list[tuple[PrintedTransform, bool]]:
        """The transforms from the logical axes to the loops, and whether each runs backward."""
        transforms = self._distinct_transforms()
        # Walk from the loops until nothing new is reached, remembering how each axis was.
        reached_by: dict[int, tuple[PrintedTransform, bool] | None] = {a.number: None for a in loop}
        order: list[tuple[PrintedTransform, bool]] = []
        while step := next(
            (
                (t, backward)
                for backward in (False, True)
                for t in reversed(transforms)
                if all(axis.number in reached_by for axis in _far(t, backward))
                and not any(axis.number in reached_by for axis in _far(t, not backward))
            ),
            None,
        ):
            order.append(step)
            reached_by.update((axis.number, step) for axis in _far(step[0], not step[1]))
        frontier = {axis.number: axis for axis in logical}
        path = []
        for transform, backward in reversed(order):
            near = _far(transform, not backward)
            if all(axis.number in frontier for axis in near):
                path.append((transform, backward))
                for axis in near:
                    frontier.pop(axis.number, None)
                frontier.update((axis.number, axis) for axis in _far(transform, backward))
        self._check_ends(frontier, loop, transforms)
        return path

    def _check_ends(
        self,
        frontier: dict[int, PrintedAxis],
        loop: Sequence[PrintedAxis],
        transforms: Sequence[PrintedTransform],
    ) -> None:
        name, looped = self._tensor.name, {axis.number for axis in loop}
        origins = {
            a.number
            for key in ("logical", "rfactor", "root")
            for a in self._tensor.domains.get(key, ())
        }
        origins |= {axis.number for transform in transforms for axis in transform.outputs}
        strays = [axis for axis in loop if axis.number not in frontier]
        if strays:
            used = [*(axis for transform in transforms for axis in transform.inputs), *strays]
            orphans = [axis for axis in used if axis.number not in origins] or strays
            names = ", ".join(dict.fromkeys(axis.name for axis in orphans))
            fail(
                orphans[0].line,
                f"The dump does not say how {name} gets {names} from its logical axes. Add the "
                "missing transform lines, or print the tensor before those axes were put in.",
            )
        unlooped = (axis for number, axis in frontier.items() if number not in looped)
        if (axis := next(unlooped, None)) is not None:
            fail(
                axis.line, f"No loop of {name} runs over {axis.name}. Is a transform line missing?"
            )

    def _build(
        self, path: list[tuple[PrintedTransform, bool]], ends: list[PrintedAxis]
    ) -> list[Transform]:
        made = {axis.number for transform, _ in path for axis in transform.outputs}
        for axis in (*(axis for transform, _ in path for axis in transform.inputs), *ends):
            if axis.number not in made and axis.number not in self._axes:
                self._axes[axis.number] = Axis(axis.name, self._expressions.extent(axis))
        built: dict[PrintedTransform, Transform] = {}
        while ready := [
            (printed, backward)
            for printed, backward in path
            if printed not in built and all(axis.number in self._axes for axis in printed.inputs)
        ]:
            for printed, backward in ready:
                draft = self._draft(printed, tuple(map(self._axis, printed.inputs)))
                for axis, extent in zip(printed.outputs, draft.output_extents(), strict=True):
                    self._axes.setdefault(axis.number, Axis(axis.name, extent))
                outputs = tuple(map(self._axis, printed.outputs))
                built[printed] = dataclasses.replace(draft, outputs=outputs, reversed=backward)
        return [built[printed] for printed, _ in path]

    def _draft(self, printed: PrintedTransform, inputs: tuple[Axis, ...]) -> Transform:
        amounts = [self._expressions.read(text, printed.line) for text in printed.amounts]
        if printed.kind == "Merge":
            return Merge(inputs, ())
        if printed.kind == "Resize":
            return Resize(inputs, (), *amounts)
        if printed.kind.endswith("(2D)"):
            return _swizzle(printed, inputs)
        if any(offset is not ZERO for offset in amounts[1:]):
            fail(printed.line, "A split with a start or stop offset is not supported.")
        if amounts[0].op is Op.CONST and amounts[0].value < 1:
            fail(printed.line, f"{inputs[0].name} is split by {amounts[0]}. A factor starts at 1.")
        inner = printed.kind == "Split"
        # A computed factor prints as a bare name, and the output's extent spells it out.
        factor = amounts[0]
        if factor.op is Op.VAR:
            factor = self._expressions.extent(printed.outputs[inner])
        split = Split(inputs, (), factor, inner)
        if self._is_reshape(printed):
            self._stated.append(fold(inputs[0].extent % factor == 0))
        return split

    def _is_reshape(self, printed: PrintedTransform) -> bool:
        """A reshape's splits divide exactly. Those of a reduction's rfactor need not."""
        logical = self._first("logical", "rfactor", "root")
        reduces = any(axis.in_reshape and axis.name[0] == "r" for axis in logical)
        return not reduces and all(axis.in_reshape for axis in (*printed.inputs, *printed.outputs))

    def _axis(self, printed: PrintedAxis) -> Axis:
        """The axis, once its printed extent is checked against what it has to be."""
        axis, extent = self._axes[printed.number], self._expressions.extent(printed)
        if extent is not axis.extent:
            facts = (*self._stated, *(known.extent >= 1 for known in self._axes.values()))
            same = decide(Query(extent == axis.extent, facts))
            # Other scalars, or a constant, may say what the sizes are. The same scalars cannot.
            restates = set(variables(extent)) == set(variables(axis.extent))
            never = Scope(facts).holds(extent != axis.extent)
            if same.status == "refuted" and (restates or never):
                fail(
                    printed.line, f"{printed.name} prints extent {extent}, but it is {axis.extent}."
                )
            if same.status != "proved":
                self._stated.append(extent == axis.extent)
        return axis


def _swizzle(printed: PrintedTransform, inputs: tuple[Axis, ...]) -> Transform:
    kind = _SWIZZLES.get(printed.kind.removesuffix("(2D)"))
    if kind is None:
        fail(printed.line, f"The transform {printed.kind} is not supported.")
    try:
        return bijective(kind(inputs, ()))
    except InputError as error:
        fail(printed.line, str(error))


def _far(transform: PrintedTransform, backward: bool) -> tuple[PrintedAxis, ...]:
    return transform.inputs if backward else transform.outputs


def _signature(transform: PrintedTransform) -> tuple[object, ...]:
    axes = [axis.number for axis in (*transform.inputs, *transform.outputs)]
    return transform.kind, axes, transform.amounts


def _first_difference(left: Sequence[PrintedAxis], right: Sequence[PrintedAxis]) -> PrintedAxis:
    differing = (x for x, y in zip(left, right, strict=False) if x.number != y.number)
    return next(differing, None) or max(left, right, key=len)[min(len(left), len(right))]

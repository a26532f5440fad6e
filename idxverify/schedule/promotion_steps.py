"""Telling what each of loop promotion's five steps did."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from idxverify.domain import Axis
from idxverify.schedule.id_model import IdModel
from idxverify.schedule.promotion import Promoter

_TITLES = (
    "promote each broadcast to the axis that it meets in its loop",
    "run each transform on the promotions of its inputs",
    "choose for each shared loop the axis that covers all of its members",
    "carry those choices down to the loops that are not shared",
    "choose again",
)


class Steps(tuple[Mapping[Axis, Axis], ...]):
    """For each step, the axes that it promotes. It prints those that become another axis."""

    _model: IdModel
    _promoter: Promoter

    @classmethod
    def of(cls, model: IdModel, promoter: Promoter) -> Steps:
        steps = cls(promoter.steps)
        steps._model, steps._promoter = model, promoter
        return steps

    def __repr__(self) -> str:
        return "\n".join(_lines(self._model, self._promoter))


def _lines(model: IdModel, promoter: Promoter) -> Iterator[str]:
    yield from (f"T{k} is {tensor}" for k, tensor in enumerate(model.setup.fusion.tensors))
    for number, (title, found) in enumerate(zip(_TITLES, promoter.steps, strict=True), 1):
        earlier = promoter.steps[2] if number == len(_TITLES) else {}
        promoted: dict[Axis, list[str]] = {}
        for axis, label in model.labels.items():
            choice = found.get(axis, axis)
            if not promoter.exact.maps(choice, earlier.get(axis, axis)):
                promoted.setdefault(choice, []).append(label)
        yield f"step {number}: {title}"
        for choice, labels in promoted.items():
            yield f"  {', '.join(labels)} -> {_described(choice, model, promoter)}"
        if not promoted:
            yield "  nothing changes"


def _described(axis: Axis, model: IdModel, promoter: Promoter) -> str:
    """One that no tensor has is told by the transform that was replayed to make it."""
    if axis in model.labels:
        return model.labels[axis]
    step = next(step for step in promoter.transforms if axis in step.outputs)
    inputs = " and ".join(model.labels.get(source) or repr(source) for source in step.inputs)
    return f"{axis!r}, new from a {step.label} of {inputs}"

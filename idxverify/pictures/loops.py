"""A schedule's loops: which of them tensors share, and what each is promoted to."""

import itertools
from collections import Counter

from idxverify.domain import Axis
from idxverify.fusion import Tensor
from idxverify.lower.inspection import Promotion
from idxverify.pictures.canvas import (
    INK,
    LINE,
    MARKED,
    MOST_BOXES,
    MUTED,
    PLAIN,
    Canvas,
    Picture,
    check_count,
    width_of,
)
from idxverify.pictures.text import FULL, SHORT, axis_text, brief, clipped
from idxverify.schedule import Setup

_GROUP_FILLS = ("#d8e9fb", "#d5f2dc", "#eadffb", "#fdf3bf", "#d0f1f1", "#fbdfec")


def check_loops_size(setup: Setup) -> None:
    count = sum(max(len(domain.loop), 1) for domain in setup.domains.values())
    check_count(count, MOST_BOXES, "loops", "Print promote_loops(schedule) instead.")


def draw_loops(promotion: Promotion) -> Picture:
    """A row for each tensor, with its loops from the outermost in."""
    check_loops_size(promotion._setup)
    table = _Table(promotion)
    canvas = Canvas("The loop groups and promotions of a schedule")
    headings = {tensor: table.heading(tensor) for tensor in promotion}
    cells = [[table.lines(axis) for axis in loops] for loops in table.loops.values()]
    widths = [
        width_of(*itertools.chain(*column)) + 18
        for column in itertools.zip_longest(*cells, fillvalue=[])
    ]
    left = width_of(*itertools.chain(*headings.values())) + 16
    lefts = list(itertools.accumulate((width + 8 for width in widths), initial=left))
    top = 0.0
    for (tensor, loops), row in zip(table.loops.items(), cells, strict=True):
        height = LINE * max([2, *map(len, row)]) + 8
        for k, (line, colour) in enumerate(zip(headings[tensor], (INK, MUTED), strict=True)):
            canvas.text(0, top + height / 2 + (k - 1) * LINE, line, colour)
        for axis, lines, x, width in zip(loops, row, lefts, widths, strict=False):
            group, promoted = table.group(axis), table.is_promoted(axis)
            fill = PLAIN.fill if group is None else _GROUP_FILLS[group % len(_GROUP_FILLS)]
            style = (MARKED if promoted else PLAIN)._replace(fill=fill)
            kind = "loop" if group is None else "loop shared"
            if promoted:
                kind += " promoted"
            canvas.box((x, top), (width, height), style, *lines, kind=kind, tip=table.tip(axis))
        top += height + 8
    canvas.legend(
        [
            (PLAIN._replace(fill=_GROUP_FILLS[0]), "L", "one loop, shared by inlining"),
            (MARKED._replace(fill=PLAIN.fill), "→", "promoted"),
        ]
    )
    return canvas.picture()


class _Table:
    def __init__(self, promotion: Promotion) -> None:
        self._promotion, self._promoter = promotion, promotion._promoter
        self._setup = setup = promotion._setup
        self._names = {tensor: f"T{k}" for k, tensor in enumerate(setup.fusion.tensors)}
        self._owners = {
            axis: self._names[tensor]
            for tensor, domain in setup.domains.items()
            for axis in domain.axes
        }
        self.loops = {t: () if self._is_read(t) else setup.domains[t].loop for t in promotion}
        leaders = Counter(self._promoter.loop.leaders(itertools.chain(*self.loops.values())))
        shared = (leader for leader, members in leaders.items() if members > 1)
        self._groups = {leader: k for k, leader in enumerate(shared)}

    def _is_read(self, tensor: Tensor) -> bool:
        return self._setup.is_plain_input(tensor) and not self._setup.is_output(tensor)

    def heading(self, tensor: Tensor) -> tuple[str, str]:
        setup = self._setup
        if setup.is_output(tensor):
            place = "output"
        elif tensor in setup.memories:
            place = f"{setup.memories[tensor]}[{brief(self._promotion[tensor].allocation)}]"
        else:
            place = "input" if self._is_read(tensor) else "recomputed"
        if position := setup.positions.get(tensor):
            place = f"inlined at {position}, {place}"
        return clipped(f"{self._names[tensor]} {tensor}", 44), clipped(place, 44)

    def group(self, axis: Axis) -> int | None:
        return self._groups.get(self._promoter.loop.leader(axis))

    def is_promoted(self, axis: Axis) -> bool:
        return not self._promoter.exact.maps(axis, self._promoter[axis])

    def lines(self, axis: Axis) -> list[str]:
        lines = [axis_text(axis)]
        if self.is_promoted(axis):
            lines.append(f"→ {self._promoted_text(axis, SHORT)}")
        if notes := self._notes(axis):
            lines.append(" ".join(notes))
        return lines

    def _notes(self, axis: Axis) -> list[str]:
        group = self.group(axis)
        notes = [] if group is None else [f"L{group}"]
        bindings = dict.fromkeys(map(self._setup.binding, self._promoter.loop.group(axis)))
        notes += [binding for binding in bindings if binding != "serial"]
        if self._promoter.kinds[axis] == "reduction":
            notes.append("reduced")
        return notes

    def tip(self, axis: Axis) -> str:
        return f"{axis_text(axis, FULL)} runs as {self._promoted_text(axis, FULL)}"

    def _promoted_text(self, axis: Axis, most: int) -> str:
        to = self._promoter[axis]
        if to not in self._owners:  # promotion has made it, so no tensor knows its name
            return f"{{{clipped(brief(to.extent), most)}}}"
        return f"{self._owners[to]}.{axis_text(to, most)}"

"""A domain's transforms, from the logical axes down to the loops."""

from collections.abc import Sequence

from idxverify.domain import Axis, Bound, Domain, Resize, Split, Transform
from idxverify.pictures.canvas import (
    BLUE,
    LINE,
    MARKED,
    MOST_BOXES,
    MUTED,
    PLAIN,
    Canvas,
    Picture,
    Style,
    check_count,
)
from idxverify.pictures.layout import Node, place
from idxverify.pictures.text import FULL, SHORT, axis_text, brief, clipped

_STEP = Style("#eaeef2", "#eaeef2")
_INDENT, _BETWEEN_ROWS = 66, 20


def check_graph_size(domain: Domain) -> None:
    check_count(len(domain.axes), MOST_BOXES, "axes", "Print it instead.")


def draw_graph(domain: Domain, kept: Sequence[Bound] | None = None) -> Picture:
    check_graph_size(domain)
    rows = _rows(domain, kept or ())
    place(rows)
    canvas = Canvas("The transforms from the logical axes to the loops")
    ends: dict[Node, tuple[float, float]] = {}
    top = 0.0
    for row in rows:
        height = max((node.height for node in row), default=LINE)
        if row is rows[-1]:
            top += _BETWEEN_ROWS  # a reorder crosses its edges here
        if row is rows[0] or row is rows[-1]:
            canvas.text(0, top + (height - LINE) / 2, "loop" if top else "logical", MUTED)
        for node in row:
            x, y = _INDENT + node.x, top + (height - node.height) / 2
            ends[node] = x, top + height
            # The inputs arrive side by side in their order, so that a swapped pair crosses.
            pitch = node.width / (len(node.parents) + 1)
            for k, parent in enumerate(node.parents, start=1):
                canvas.link(ends[parent], (x - node.width / 2 + k * pitch, top))
            if node.height < height:
                start, end = top if node.parents else y, y if row is rows[-1] else top + height
                canvas.link((x, start), (x, end))
            if node.lines:
                canvas.box(
                    (x - node.width / 2, y),
                    (node.width, node.height),
                    node.style,
                    *node.lines,
                    kind=node.kind,
                    tip=node.tip,
                    radius=12 if node.kind == "transform" else 3,
                )
        top += height + _BETWEEN_ROWS
    if kept:
        canvas.legend([(MARKED, "", f"keep {len(kept)} of {2 * len(domain.axes)} bounds")])
    elif kept is not None:
        canvas.caption("no bound needs a check", MUTED, gap=8)
    return canvas.picture()


def _rows(domain: Domain, kept: Sequence[Bound]) -> list[list[Node]]:
    """Rows of axes and rows of transforms in turn. Every loop axis waits for the last row."""

    def boxed(axis: Axis, *parents: Node) -> Node:
        bounds = [bound for bound in kept if bound.axis is axis]
        style = MARKED if bounds else BLUE if axis in domain.loop else PLAIN
        lines = [axis_text(axis), *map(_kept_text, bounds)]
        tips = [axis_text(axis, FULL), *(f"{b.name}: {brief(b.condition)}" for b in bounds)]
        return Node(parents, lines, "axis kept" if bounds else "axis", style, "\n".join(tips))

    front = {axis: boxed(axis) for axis in domain.logical}
    rows = [list(front.values())]
    levels = _levels(domain)
    for level in levels:
        above: dict[Axis, Node] = {}
        for step in level:
            parents = [front.pop(axis) for axis in step.near]
            node = Node(parents, [_step_text(step)], "transform", _STEP, repr(step))
            above |= dict.fromkeys(step.far, node)
        passing = {axis: Node([node]) for axis, node in front.items()}
        rows.append([*dict.fromkeys(above.values()), *passing.values()])
        if level is levels[-1]:
            front = above | passing
            break
        front = {a: Node([n]) if a in domain.loop else boxed(a, n) for a, n in above.items()}
        front |= {axis: Node([node]) for axis, node in passing.items()}
        rows.append(list(front.values()))
    return [*rows, [boxed(axis, front[axis]) for axis in domain.loop]]


def _levels(domain: Domain) -> list[list[Transform]]:
    """Each transform as early as its axes exist."""
    depth = dict.fromkeys(domain.logical, 0)
    levels: dict[int, list[Transform]] = {}
    for step in domain.transforms:
        level = max(depth[axis] for axis in step.near)
        levels.setdefault(level, []).append(step)
        depth |= dict.fromkeys(step.far, level + 1)
    return list(levels.values())


def _kept_text(bound: Bound) -> str:
    upper = f"< {clipped(brief(bound.axis.extent), SHORT)}"
    return f"keep {upper if bound.side == 'upper' else '>= 0'}"


def _step_text(step: Transform) -> str:
    text = step.label
    if isinstance(step, Split):
        text = f"{'split' if step.inner else 'outer split'} by {brief(step.factor)}"
    elif isinstance(step, Resize):
        text = f"resize by {brief(step.left)}, {brief(step.right)}"
    text = clipped(text, SHORT)
    return f"{text} (backward)" if step.reversed else text

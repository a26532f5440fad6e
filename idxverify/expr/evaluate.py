"""Evaluation in plain integers: the meaning against which every other layer is judged."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from idxverify.expr.node import Expr
from idxverify.expr.ops import MEANING, SHIFTS, Op, TooLargeError
from idxverify.expr.walk import postorder

Point = dict[str, int]


def element_name(array: str, index: Sequence[int]) -> str:
    """The key under which a point holds one element of an array."""
    return f"{array}[{', '.join(map(str, index))}]"


class Evaluator:
    """Expressions laid out once, to be evaluated at many points. None stands for undefined."""

    def __init__(self, *roots: Expr) -> None:
        self.nodes = postorder(*roots)
        self.slot = {node: position for position, node in enumerate(self.nodes)}
        self._roots = [self.slot[root] for root in roots]
        self._constants: list[Any] = [node.value for node in self.nodes]
        self._inputs = [(self.slot[node], node.name) for node in self.nodes if node.op is Op.VAR]
        self.names = [name for _, name in self._inputs]
        self._steps: list[tuple[int, Callable[..., Any] | None, list[int]]] = [
            (self.slot[node], MEANING.get(node.op), [self.slot[arg] for arg in node.args])
            for node in self.nodes
            if node.args
        ]

    def __call__(self, point: Mapping[str, int]) -> list[Any]:
        values = self.every_value(point)
        return [values[root] for root in self._roots]

    def every_value(self, point: Mapping[str, int]) -> list[Any]:
        """The value of each node, by slot."""
        values = self._constants.copy()
        for slot, name in self._inputs:
            values[slot] = point[name]
        for slot, meaning, args in self._steps:
            try:
                if meaning is None:
                    index = [int(values[arg]) for arg in args]
                    values[slot] = point[element_name(self.nodes[slot].name, index)]
                elif len(args) == 2:
                    values[slot] = meaning(values[args[0]], values[args[1]])
                else:
                    values[slot] = meaning(*[values[arg] for arg in args])
            except TooLargeError:
                raise
            except (ZeroDivisionError, ValueError, TypeError):
                values[slot] = None
        return values


def evaluate(root: Expr, point: Mapping[str, int]) -> Any:
    return Evaluator(root)(point)[0]


def closed_value(root: Expr) -> int | None:
    """The value, if it depends on nothing and is defined."""
    if root.op in (Op.CONST, Op.TRUTH):
        return root.value
    evaluator = Evaluator(root)
    if any(node.op in (Op.VAR, Op.LOAD) for node in evaluator.nodes):
        return None
    value: int | None = evaluator({})[0]
    return value


def why_undefined(root: Expr, point: Mapping[str, int]) -> str:
    """Name the operation that evaluation stops at."""
    evaluator = Evaluator(root)
    values = dict(zip(evaluator.nodes, evaluator.every_value(point), strict=True))
    node = root
    while True:
        reached = node.args
        if node.op is Op.SELECT:
            reached = (reached[0], reached[1 if values[reached[0]] else 2])
        culprit = next((arg for arg in reached if values[arg] is None), None)
        if culprit is None:
            fault = "shifts by a negative count" if node.op in SHIFTS else "divides by zero"
            return f"{node} {fault}"
        node = culprit

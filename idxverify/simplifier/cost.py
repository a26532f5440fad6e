"""What an expression costs to compute, which is what `simplify` lowers."""

from idxverify.expr import Expr, Op, postorder
from idxverify.expr.ops import DIVISIONS


class Costs:
    """1 an operation, 2 a product, 6 a division by a constant and 20 one by anything else."""

    def __init__(self) -> None:
        self._cost: dict[Expr, int] = {}

    def __call__(self, expr: Expr) -> int:
        cost = self._cost
        if expr not in cost:
            for node in postorder(expr, done=cost):
                cost[node] = _own_cost(node) + sum([cost[arg] for arg in node.args])
        return cost[expr]


def _own_cost(node: Expr) -> int:
    if node.op in DIVISIONS or node.op is Op.GCD:
        return 6 if node.args[1].op is Op.CONST else 20
    return 2 if node.op is Op.MUL else 1 if node.args else 0

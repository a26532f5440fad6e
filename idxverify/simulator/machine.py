"""What goes wrong when emitted code computes every part of an index in a machine type."""

from collections.abc import Iterator

from idxverify.expr import Evaluator, Op, Point
from idxverify.expr.ops import SHIFTS
from idxverify.ir.faults import Kind
from idxverify.prover.overflow import integer_type


def machine_faults(
    evaluator: Evaluator, point: Point, index_type: str
) -> Iterator[tuple[Kind, str]]:
    machine = integer_type(index_type)
    value_of = dict(zip(evaluator.nodes, evaluator.every_value(point), strict=True))
    for node, value in value_of.items():
        operands = [value_of[arg] for arg in node.args]
        if node.is_condition or None in operands:
            continue
        wrong_sign = node.op in (Op.UDIV, Op.UMOD) and (operands[0] < 0 or operands[1] < 1)
        if value is None or wrong_sign or (node.op in SHIFTS and operands[1] >= machine.bits):
            yield "division", f"{node} gets {operands[0]} and {operands[1]}"
        elif not machine.low <= value <= machine.high:
            yield "overflow", f"{node} is {value}, which does not fit {index_type}"

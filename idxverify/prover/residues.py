"""Deciding a claim for each value of its remainders by small constants."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from idxverify.evidence.query import Query
from idxverify.evidence.verdict import Verdict, all_hold
from idxverify.expr import Expr, Op, conjunction, const, postorder, var, with_args, within
from idxverify.expr.ops import REMAINDERS
from idxverify.prover.prove import decide, refutation

_MOST_CASES = 512  # two loop points and a size, each modulo 8


def decide_by_residues(query: Query, budget: int) -> Verdict | None:
    """None if this does not decide it. In each case, a product such as `p % 8 * n` is linear."""
    nodes = postorder(query.claim, *query.assumptions)
    products = (node.args for node in nodes if node.op is Op.MUL)
    factors = [x for pair in products if all(x.op is not Op.CONST for x in pair) for x in pair]
    residues = [node for node in postorder(*factors) if _is_residue(node)]
    moduli = [node.args[1].value for node in residues]
    if not residues or math.prod(moduli) > _MOST_CASES:
        return None
    quotients = {node: f"#quotient{number}" for number, node in enumerate(residues)}
    made_up = set(quotients.values())

    def parts() -> Iterator[Verdict]:
        covered = conjunction(within(node, node.args[1]) for node in residues)
        yield decide(Query(covered, query.assumptions), budget=budget)
        for values in itertools.product(*map(range, moduli)):
            case = dict(zip(residues, map(const, values), strict=True))
            facts = [_replaced(fact, case) for fact in query.assumptions]
            for node, value in case.items():
                facts.append(node.args[0] == node.args[1] * var(quotients[node]) + value)
            yield decide(Query(_replaced(query.claim, case), tuple(facts)), budget=budget)

    proofs = []
    for part in parts():
        found = part.counterexample or {}
        point = {name: value for name, value in found.items() if name not in made_up}
        if part.status == "refuted" and query.refuted_at(point):
            return refutation(query, point, part.method)
        if part.status != "proved":
            return None
        proofs.append(part)
    return replace(all_hold("", proofs), statement=query.claim, assumptions=query.assumptions)


def _is_residue(node: Expr) -> bool:
    return node.op in REMAINDERS and node.args[1].op is Op.CONST and node.args[1].value >= 2


def _replaced(root: Expr, values: Mapping[Expr, Expr]) -> Expr:
    new = dict(values)
    for node in postorder(root, done=values):
        new[node] = with_args(node, [new[arg] for arg in node.args])
    return new[root]

"""How cheap `simplify`'s results are, beside TVM's analyzer. Needs `pip install apache-tvm`.

    python benchmarks/simplify.py simplify.jsonl

Each line is a JSON object with an "expr", a list "assume" and a "reference" form.
"""

import argparse
import ast
import contextlib
import json
import time
from functools import reduce
from pathlib import Path

from tvm import sym, tirx

import idxverify as iv
from idxverify.expr import Op, postorder
from idxverify.expr.ops import MEANING
from idxverify.formats.tvm.integers import IntegerReader
from idxverify.formats.tvm.machine_types import Integer
from idxverify.formats.tvm.names import Names
from idxverify.simplifier.cost import Costs

IN_TVM = MEANING | {
    Op.CEILDIV: tirx.ceildiv,
    Op.TRUNCDIV: tirx.truncdiv,
    Op.TRUNCMOD: tirx.truncmod,
    Op.MIN: tirx.min,
    Op.MAX: tirx.max,
    Op.ABS: tirx.abs,
    Op.SHL: tirx.shift_left,
    Op.EQ: tirx.EQ,
    Op.NE: tirx.NE,
    Op.NOT: tirx.Not,
    Op.AND: tirx.And,
    Op.OR: tirx.Or,
    Op.SELECT: tirx.Select,
}


def with_tvm(text, assumptions):
    terms = {}

    def convert(text):
        root = iv.parse(text)
        for node in postorder(root, done=terms):
            if node.args:
                terms[node] = IN_TVM[node.op](*(terms[arg] for arg in node.args))
            elif node.op is Op.VAR:
                terms[node] = tirx.Var(node.name, "int64")
            else:
                terms[node] = tirx.const(node.value, "bool" if node.is_condition else "int64")
        return terms[root]

    analyzer, facts = sym.Analyzer(), list(map(convert, assumptions))
    with analyzer.constraint_scope(reduce(tirx.And, facts)) if facts else contextlib.nullcontext():
        result = analyzer.simplify(convert(text))
    names = Names({node.name: Integer(node) for node in terms if node.op is Op.VAR}, set())
    tree = ast.parse(result.script().splitlines()[-1], mode="eval").body
    return IntegerReader(names).read(tree).expr


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    lines = parser.parse_args().file.read_text("utf-8").splitlines()
    cases, cost = [json.loads(line) for line in lines if line], Costs()
    for name, simplify in (("idxverify", iv.simplify), ("TVM", with_tvm)):
        start, cheap, failed = time.process_time(), 0, 0
        for case in cases:
            try:
                cheap += cost(simplify(case["expr"], case["assume"])) <= cost(
                    iv.parse(case["reference"])
                )
            except (TypeError, ValueError, RuntimeError):
                failed += 1
        print(
            f"{name:10} {cheap}/{len(cases)} as cheap as the reference ({cheap / len(cases):.1%}), "
            f"{failed} not expressible; {time.process_time() - start:.1f} s"
        )


if __name__ == "__main__":
    main()

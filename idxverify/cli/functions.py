"""`idxverify check` and `idxverify reshape` on TVMScript, a function at a time."""

import argparse
from collections.abc import Callable, Sequence

from idxverify.api import detect_reshape
from idxverify.cli.common import Result, gathered, indented, read_text
from idxverify.cli.expressions import read_facts
from idxverify.errors import InputError
from idxverify.expr.every import Fact
from idxverify.formats.tvm.script import read_each
from idxverify.infer.bounds import check_bounds
from idxverify.infer.programs import check_program, names_in
from idxverify.ir import Program

Judge = Callable[[Program, Sequence[Fact]], Result]


def run_reshape(arguments: argparse.Namespace) -> Result:
    def judge(function: Program, facts: Sequence[Fact]) -> Result:
        return Result.of(detect_reshape(function, facts, budget=arguments.budget))

    return _each_function(read_each(read_text(arguments.file)), judge, arguments)


def check_functions(text: str, arguments: argparse.Namespace) -> Result:
    if arguments.guard or arguments.tensor or arguments.hoist is not None:
        raise InputError("--guard, --hoist and --tensor are for nvFuser dumps, not TVMScript.")
    functions, named = read_each(text), arguments.outputs
    known = {b.name for x in functions.values() if isinstance(x, Program) for b in x.parameters}
    if known and (missing := [name for name in named or () if name not in known]):
        raise InputError(f"No function has a parameter {missing[0]}.")

    def bounds(function: Program, facts: Sequence[Fact]) -> Result:
        return Result.of(check_bounds(function, facts, budget=arguments.budget))

    def everything(function: Program, facts: Sequence[Fact]) -> Result:
        outputs = (
            None if named is None else [b.name for b in function.parameters if b.name in named]
        )
        report = check_program(function, facts, outputs=outputs, budget=arguments.budget)
        doubts = [x.statement for x in report.obligations if x.status == "unknown"]
        brief = "; ".join([report.status.upper(), *map(str, report.faults or doubts)])
        return Result(
            report.status, f"{report.status.upper()}\n{indented(report)}", report.to_dict(), brief
        )

    return _each_function(functions, everything if arguments.all else bounds, arguments)


def _each_function(
    functions: dict[str, Program | InputError], judge: Judge, arguments: argparse.Namespace
) -> Result:
    """An assumption goes to the functions that have its sizes and arrays."""
    read = [function for function in functions.values() if isinstance(function, Program)]
    if not read and isinstance(first := next(iter(functions.values())), InputError):
        raise first
    facts = read_facts(arguments)
    unused = [fact for fact in facts if not any(_suits(fact, function) for function in read)]
    if unused and len(read) == len(functions):
        raise InputError(f"No function has all the sizes and arrays that {unused[0]} names.")

    def result_of(function: Program | InputError) -> Result:
        if isinstance(function, InputError):
            return Result.of_error(function)
        try:
            return judge(function, [fact for fact in facts if _suits(fact, function)])
        except InputError as error:
            if len(functions) == 1:
                raise
            return Result.of_error(error)

    return gathered("functions", {name: result_of(each) for name, each in functions.items()})


def _suits(fact: Fact, function: Program) -> bool:
    sizes, elements = names_in(fact)
    return (
        set(sizes) <= set(function.sizes) and {x.name for x in elements} <= function.buffers.keys()
    )

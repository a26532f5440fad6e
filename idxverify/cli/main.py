"""Arguments, output and exit status."""

import argparse
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from cuda_backend import DeviceError
from idxverify.cli.banks import run_banks
from idxverify.cli.check import run_check, run_reshape
from idxverify.cli.claims import run_prove, run_simplify
from idxverify.cli.common import Result
from idxverify.cli.run import run_run
from idxverify.errors import InputError
from idxverify.prover import DEFAULT_BUDGET

_EXIT_STATUS = {"proved": 0, "refuted": 1, "unknown": 3}
_BAD_INPUT, _INTERRUPTED = 2, 130


def _size(text: str) -> tuple[str, int]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), int(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"write NAME=INTEGER, not {text}") from None


def _extents(text: str) -> list[int]:
    try:
        return [int(part) for part in re.split("[,x]", text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write 128 or 32,8, not {text}") from None


def _axis(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else text


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\n{self.format_usage().rstrip()}")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="idxverify",
        description="Prove index arithmetic for every dynamic shape.",
        epilog="Exit status: 0 proved, 1 refuted, 2 bad input, 3 unknown.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], Result], purpose: str
    ) -> Callable[..., object]:
        sub = commands.add_parser(name, help=purpose, description=purpose)
        sub.set_defaults(run=run)
        sub.add_argument("--assume", action="append", default=[], metavar="FACT", help="repeatable")
        sub.add_argument(
            "--syntax", choices=("python", "c"), default="python", help="of expressions"
        )
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        return sub.add_argument

    prove = command("prove", run_prove, "decide a claim for all integers")
    prove("claim", help="such as '(i*n + j) // n == i'")
    prove("--fits", metavar="TYPE", help="instead, that every subexpression fits, as in int32")
    prove("--z3-alone", action="store_true", help="give Z3's own verdict, as a second opinion")
    prove("--smtlib", action="store_true", help="print the query as SMT-LIB")
    simplify = command("simplify", run_simplify, "find a cheaper form of an expression")
    simplify("expression", help="such as '(i*n + j) %% n'")
    check = command("check", run_check, "plan a dump's predicates, or prove TVMScript in bounds")
    check("file", help="an nvFuser dump or TVMScript, or - for standard input")
    check("--guard", action="append", default=[], metavar="EXPR", help="judge your own; repeatable")
    check("--hoist", type=_axis, metavar="LOOP", help="one guard for this loop and those inside it")
    reshape = command("reshape", run_reshape, "decide whether each function is a reshape")
    reshape("file", help="TVMScript, or - for standard input")
    run = command("run", run_run, "compile and run a kernel that counts visits to each element")
    run("file", help="an nvFuser dump, or - for standard input")
    banks = command("banks", run_banks, "find the bank conflicts of accesses to shared memory")
    banks("index", nargs="+", help="in elements, such as 'threadIdx.x * 32 + threadIdx.y'")
    banks("--block", type=_extents, required=True, metavar="X[,Y[,Z]]", help="the block's shape")
    banks("--bytes", type=int, default=4, metavar="N", help="of an element; 4 by default")
    banks("--vector", type=int, default=1, metavar="N", help="elements in each access")
    banks("--loop", action="append", default=[], type=_size, metavar="NAME=N", help="repeatable")
    banks("--guard", action="append", default=[], metavar="EXPR", help="repeatable")
    banks("--tile", type=int, metavar="N", help="choose a swizzle for a tile of so many elements")
    for add in (check, run):
        add("--tensor", metavar="NAME", help="only this tensor")
    for add in (prove, check, reshape):
        add("--budget", type=int, default=DEFAULT_BUDGET, metavar="STEPS", help="for each Z3 call")
    run("--size", action="append", default=[], type=_size, metavar="NAME=N", help="repeatable")
    run("--simulate", action="store_true", help="run on the CPU even if there is a GPU")
    run("--source", action="store_true", help="print the CUDA source")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        arguments = _parser().parse_args(argv)
        result = arguments.run(arguments)
        print(json.dumps(result.data) if arguments.json else result.text, flush=True)
    except (InputError, DeviceError) as error:
        if "--json" in argv:
            print(json.dumps({"status": "error", "error": str(error)}))
        print(f"idxverify: {error}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return _EXIT_STATUS[result.status]

"""Checking each launch of Inductor's output code, for every block size that it may tune to."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import lru_cache, partial

from tqdm import tqdm

from idxverify.arith import Scope
from idxverify.errors import InputError
from idxverify.expr import Expr, const, var, variables
from idxverify.expr.parse import as_condition, listed
from idxverify.formats.inductor.blocks import for_every_block_size
from idxverify.formats.inductor.launches import LARGEST_BLOCKS, InductorLaunch
from idxverify.formats.inductor.module import InductorCode, read_inductor
from idxverify.formats.inductor.sizes import read_guard
from idxverify.formats.triton.kernels import KernelLaunch, ReadKernel, read_kernel
from idxverify.formats.triton.library import DoesNotCompileError
from idxverify.formats.triton.values import NotModelledError
from idxverify.infer.report import Report
from idxverify.launches.findings import Finding, Question, together
from idxverify.launches.reports import report_of
from idxverify.prover import find_example

_MOST_CONFIGURATIONS = 16  # to check one by one, if no one program stands for all


def check_inductor(
    code: InductorCode, assume: object, budget: int, executor: Executor | None
) -> Report:
    guards, unread = _guards(listed(assume))
    named, sizes = variables(*guards), variables(*code.extents)
    if named and sizes and set(named).isdisjoint(sizes):
        raise InputError(f"The guards are on {named}, but this code's sizes are {sizes}.")
    facts = tuple(dict.fromkeys([*guards, *(extent >= 1 for extent in code.extents)]))
    find_example(facts, budget)
    check = partial(_check_launch, code.text, facts, budget)
    numbers = range(len(code.launches))
    results = map(check, numbers) if executor is None else executor.map(check, numbers)
    bar = tqdm(
        results,
        total=len(numbers),
        file=sys.stderr,
        disable=None,
        leave=False,
    )
    by_kernel: dict[str, list[Finding]] = {}
    for (name, _), finding in zip(code.launches, bar, strict=True):
        if unread and finding.faults:
            doubt = (
                f"{finding.faults[0]}, unless a guard that was not read excludes it: {unread[0]}"
            )
            finding = Finding((), (*finding.doubts, doubt))
        by_kernel.setdefault(name, []).append(finding)
    stated = [f"{len(guards)} guards", "no input is empty"]
    return report_of({name: together(each) for name, each in by_kernel.items()}, stated)


def _guards(given: Iterable[object]) -> tuple[list[Expr], list[str]]:
    """One on floats is left out, which can only make a proof harder."""
    guards, unread = [], []
    lines = (x for item in given for x in (item.splitlines() if isinstance(item, str) else [item]))
    for line in lines:
        if not isinstance(line, str):
            guards.append(as_condition(line))  # type: ignore[arg-type]
        elif "Float" in line or "TruncToInt" in line or "OpaqueUnaryFn" in line:
            unread.append(line)
        elif line.strip().removeprefix("\ufeff"):
            guards.append(as_condition(read_guard(line)))
    return guards, unread


_read_once = lru_cache(maxsize=4)(read_inductor)  # a worker gets the text, since that pickles


def _check_launch(text: str, facts: tuple[Expr, ...], budget: int, number: int) -> Finding:
    _, launch = _read_once(text).launches[number]
    if isinstance(launch, str):
        return Finding(doubts=(launch,))
    try:
        return _at_every_block_size(launch, facts, budget)._replace(refuted=())
    except (NotModelledError, DoesNotCompileError, InputError) as error:
        return Finding(doubts=(str(error),))


def _at_every_block_size(launch: InductorLaunch, facts: Sequence[Expr], budget: int) -> Finding:
    """A fault of the program that stands for all counts only if it shows at some real size."""
    blocks = {name: var(name) for name in launch.blocks}
    ranges = [
        x for name in blocks for x in (blocks[name] >= 1, blocks[name] <= LARGEST_BLOCKS[name])
    ]
    kernel = _read(general := launch.with_blocks(blocks), [*facts, *ranges])
    if (body := for_every_block_size(launch, kernel)) is None:
        doubt = Finding(doubts=("it uses its block sizes in a way that is not known",))
    else:
        doubt = Question(general, body, kernel.notes, facts).answer(budget)
    if doubt.status == "proved":
        return doubt
    configurations = list(_configurations(launch))
    is_complete = body is None and len(configurations) <= _MOST_CONFIGURATIONS
    found = []
    for sizes in (
        configurations
        if is_complete
        else configurations[: 3 if doubt.faults or body is None else 0]
    ):
        kernel = _read(particular := launch.with_blocks(sizes), facts)
        found.append(Question(particular, kernel.in_grid, kernel.notes, facts).answer(budget))
        if found[-1].faults:
            return found[-1].at({name: size.value for name, size in sizes.items()})
    unconfirmed = (f"not shown at any block size that was tried: {fault}" for fault in doubt.faults)
    return together(found) if is_complete else Finding((), (*doubt.doubts, *unconfirmed))


def _configurations(launch: InductorLaunch) -> Iterator[dict[str, Expr]]:
    """The largest first, which reaches furthest, then the smallest, and one between."""
    choices = []
    for largest in map(LARGEST_BLOCKS.__getitem__, launch.blocks):
        powers = (1 << k for k in range(largest.bit_length()))
        choices.append(list(dict.fromkeys([largest, 1, 16, *powers])))
    first = [tuple(each[k] for each in choices) for k in range(3)]
    for sizes in dict.fromkeys([*first, *itertools.product(*choices)]):
        yield dict(zip(launch.blocks, map(const, sizes), strict=True))


def _read(launch: KernelLaunch, facts: Sequence[Expr]) -> ReadKernel:
    scope = _scope(tuple(facts))

    def decide(condition: Expr) -> bool:
        if (outcome := scope.decide(condition)) is None:
            raise NotModelledError(f"the guards do not settle whether {condition}")
        return outcome

    return read_kernel(launch, scope, decide)


_scope = lru_cache(maxsize=16)(Scope)

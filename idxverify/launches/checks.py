"""`check_program` and `check_triton`."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from idxverify.errors import InputError, check_executor
from idxverify.evidence.solver import DEFAULT_BUDGET, check_budget
from idxverify.formats.inductor.module import InductorCode
from idxverify.infer import programs
from idxverify.infer.programs import Assumptions
from idxverify.infer.report import Report
from idxverify.ir import Program
from idxverify.launches.arguments import facts_on
from idxverify.launches.inductor import check_inductor
from idxverify.launches.reports import report_of


def check_program(
    program: Program | InductorCode,
    assume: Assumptions = (),
    *,
    outputs: Iterable[str] | None = None,
    budget: int = DEFAULT_BUDGET,
    executor: Executor | None = None,
) -> Report:
    """Check bounds, overflow, division, races, barriers, grid limits and unwritten memory.

    `outputs` names the parameters that a function must fill. By default they are those that it
    writes before it reads them, at places that no data decides. For Inductor's code, `assume` has
    PyTorch's guards, and an `executor` shares out the launches.
    """
    check_executor(executor)
    if not isinstance(program, InductorCode):
        return programs.check_program(program, assume, outputs=outputs, budget=budget)
    check_budget(budget)
    if outputs is not None:
        raise InputError(
            "outputs is for a function. Inductor's buffers are not checked to be filled."
        )
    return check_inductor(program, assume, budget, executor)


def check_triton(
    launcher: Callable[..., Any],
    arguments: Mapping[str, Any] | Sequence[Any],
    assume: Assumptions = (),
    *,
    budget: int = DEFAULT_BUDGET,
) -> Report:
    """Check each Triton kernel that a function launches, for every size, with no GPU.

    `arguments` are the function's, by name or by position: `tensor(...)` for a tensor, an `Expr`
    for an integer that varies, and anything else as it is.
    """
    check_budget(budget)
    if not callable(launcher):
        raise InputError(f"The launcher is a function that launches kernels, not {launcher!r}.")
    if hasattr(launcher, "arg_names"):
        raise InputError("That is a kernel. Pass the function that launches it, with its grid.")
    if isinstance(arguments, str) or not isinstance(arguments, Mapping | Sequence):
        raise InputError("The arguments are a dict by name, or a list by position.")
    arguments = dict(arguments) if isinstance(arguments, Mapping) else list(arguments)
    _check_call(launcher, arguments)
    facts = facts_on(arguments, assume, budget)
    try:
        from idxverify.launches.launchers import Launcher, check_launcher
    except ModuleNotFoundError as error:
        advice = "pip install 'idxverify[triton]'"
        raise InputError(f"check_triton needs {error.name}: {advice}.") from None
    findings, refusals = check_launcher(
        Launcher(launcher, arguments, facts.on_sizes, facts.on_arrays, budget)
    )
    accepted = (f"the sizes are not those at which {refusal}" for refusal in refusals)
    return report_of(findings, [*facts.in_words, *accepted])


def _check_call(launcher: Callable[..., Any], arguments: dict[str, Any] | list[Any]) -> None:
    try:
        bind = inspect.signature(launcher, follow_wrapped=False).bind
    except ValueError:  # it has no signature
        return
    try:
        bind(**arguments) if isinstance(arguments, dict) else bind(*arguments)
    except TypeError as error:
        raise InputError(f"The arguments do not suit the launcher: {error}.") from None

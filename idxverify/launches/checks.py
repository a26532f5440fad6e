"""`check_program` and `check_triton`: their arguments and assumptions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from idxverify.arith import Scope
from idxverify.errors import InputError, check_executor
from idxverify.evidence.solver import DEFAULT_BUDGET, check_budget
from idxverify.expr import Expr, fold, product, variables
from idxverify.expr.every import Every, as_fact
from idxverify.expr.parse import listed
from idxverify.formats.inductor.module import InductorCode
from idxverify.formats.triton.storage import span_of
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Input
from idxverify.infer import programs
from idxverify.infer.programs import Assumptions, names_in
from idxverify.infer.report import Report
from idxverify.ir import Program
from idxverify.launches.inductor import check_inductor
from idxverify.launches.reports import report_of
from idxverify.prover import find_example

_MOST_ELEMENTS = 2**40  # in a tensor, and the largest other size: more than any GPU holds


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
    facts, array_facts = _facts(list(_leaves(arguments)), assume, budget)
    try:
        from idxverify.launches.launchers import LauncherCheck
    except ModuleNotFoundError as error:
        raise InputError(
            f"check_triton needs {error.name}: pip install 'idxverify[triton]'."
        ) from None
    check = LauncherCheck(facts, array_facts, budget)
    check.run(launcher, arguments)
    findings = {name: check.finding(name) for name in (*check.launched, *check.doubts)}
    stated = map(str, (*facts, *array_facts))
    return report_of(
        findings, stated, (f"sizes at which {x} launch nothing more" for x in check.refusals)
    )


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _facts(
    leaves: Sequence[Any], assume: Assumptions, budget: int
) -> tuple[list[Expr], list[Every]]:
    given = list(map(as_fact, listed(assume)))
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    facts = [fact for fact in given if isinstance(fact, Expr)]
    integers = [leaf for leaf in leaves if isinstance(leaf, Expr)]
    sizes, spans = list(integers), []
    for tensor in tensors:
        if not isinstance(source := tensor.operation, Input):
            raise InputError(f"An argument is {tensor}. Make each with tensor(name, shape, dtype).")
        facts += [need.condition for need in tensor.requirements]
        sizes += [*tensor.shape, *(source.strides or ()), *(source.values or ())]
        spans.append(
            span_of(tensor.shape, source.strides) if source.strides else fold(product(tensor.shape))
        )
    _check_names(given, [*variables(*sizes), "multiprocessors"], tensors)
    scope = Scope(facts)
    limits = [
        *(span <= _MOST_ELEMENTS for span in spans),
        *(abs(x) <= _MOST_ELEMENTS for x in integers),
    ]
    facts += [limit for limit in limits if not scope.holds(limit)]
    find_example(facts, budget)
    return list(dict.fromkeys(facts)), [fact for fact in given if isinstance(fact, Every)]


def _check_names(
    facts: Sequence[Expr | Every], sizes: Sequence[str], tensors: Sequence[Tensor]
) -> None:
    arrays = {
        x.operation.name for x in tensors if isinstance(x.operation, Input) and x.dtype.kind in "iu"
    }
    for fact in facts:
        named, elements = names_in(fact)
        if unknown := [name for name in named if name not in sizes]:
            raise InputError(f"An assumption names {unknown[0]}, but the sizes are {sizes[:-1]}.")
        wrong = [x for x in elements if x.name not in arrays or len(x.args) != 1]
        if wrong or (elements and isinstance(fact, Expr)):
            raise InputError(
                f"An assumption names {(wrong or elements)[0]}. State a fact on an integer tensor "
                "as all(... for u in range(k)), with one index, which counts elements in memory."
            )

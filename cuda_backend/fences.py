"""Where a thread's loads must all have started, whatever order the assembler would like."""

from collections.abc import Sequence

from idxverify.ir import Allocate, Evaluate, For, Gather, If, Load, Statement, statements, stores_in

_MANY_STEPS = 5  # the GPU has seven predicate registers


def fenced_statements(body: Sequence[Statement]) -> set[Statement]:
    """Each first use of many guarded loads.

    Short of predicate registers, the assembler moves each load to its use, and so waits for each.
    """
    found, runs = set[Statement](), 0
    for statement in (x for x in body if not isinstance(x, Allocate | Evaluate)):
        if _only_loads(statement):
            runs += _has_many_guards(statement)
        else:
            found.update([statement] if runs > 1 else [])  # one run alone keeps its order
            runs = 0
    return found


def _only_loads(statement: Statement) -> bool:
    stores = stores_in([statement])
    return bool(stores) and all(
        store.buffer.memory == "registers"
        and not store.accumulate
        and isinstance(store.value, Load | Gather)
        for store in stores
    )


def _has_many_guards(statement: Statement) -> bool:
    """An `else` is a real branch, which no load is moved across."""
    inside = list(statements([statement]))
    tests = [x for x in inside if isinstance(x, If)]
    steps = [x.extent.value for x in inside if isinstance(x, For) and x.binding == "unroll"]
    return (
        bool(tests) and not any(x.otherwise for x in tests) and max(steps, default=0) >= _MANY_STEPS
    )

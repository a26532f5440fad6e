"""The answer to a question: proved, refuted or unknown."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn

from idxverify import display
from idxverify.errors import InputError
from idxverify.evidence.query import Query
from idxverify.evidence.smtlib import script
from idxverify.expr import TRUE, Expr, Point
from idxverify.expr.every import Every

Status = Literal["proved", "refuted", "unknown"]


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """What was decided about a statement, and the evidence.

    A counterexample has been replayed in plain integers. `method` is what decided the question
    or, for "unknown", what ran out. `requires` holds conditions on data, such as on the offsets
    of a ragged tensor, that the proof needs and that nothing here can check.
    """

    status: Status
    statement: str | Expr
    method: str
    assumptions: tuple[Expr, ...] = ()
    counterexample: Point | None = None
    details: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    queries: tuple[Query, ...] = field(default=(), kw_only=True)  # it holds if they all do
    array_facts: tuple[Every, ...] = field(default=(), kw_only=True)  # assumptions, too

    def __bool__(self) -> NoReturn:
        raise TypeError('A verdict has three values. Test verdict.status == "proved".')

    def __repr__(self) -> str:
        lines = [f"REQUIRES: {requirement}" for requirement in self.requires]
        lines.append(f"{self.status.upper()}: {self.statement}")
        if self.counterexample:
            lines.append(f"  at {show_point(self.counterexample)}")
        lines += [f"  {detail}" for detail in self.details]
        if assumed := self.assumed:
            lines.append(f"  assuming {'; '.join(assumed)}")
        lines.append(f"  {'stopped by' if self.status == 'unknown' else 'by'} {self.method}")
        return "\n".join(lines)

    def _repr_html_(self) -> str | None:
        return display.html(self)

    @property
    def assumed(self) -> list[str]:
        """The assumptions and the facts on arrays, as text."""
        return list(map(str, (*self.assumptions, *self.array_facts)))

    @property
    def query(self) -> Query:
        """The question as a solver gets it. It raises InputError if the verdict has none."""
        if not self.queries:
            raise InputError(
                f"No solver query stands behind this verdict, reached by {self.method}."
            )
        return Query.of_all(self.queries)

    def to_smtlib(self) -> str:
        """The question as an SMT-LIB script. If that is unsat, the statement holds."""
        return script(self.query.failure)

    def to_dict(self) -> dict[str, Any]:
        """The verdict as JSON's types."""
        return {
            "status": self.status,
            "statement": str(self.statement),
            "method": self.method,
            "assumptions": self.assumed,
            "counterexample": self.counterexample,
            "details": list(self.details),
            "requires": list(self.requires),
        }


def show_point(point: Point) -> str:
    return ", ".join(f"{name} = {value}" for name, value in point.items())


def worst(*statuses: Status) -> Status:
    """The status of a conjunction."""
    return "refuted" if "refuted" in statuses else "unknown" if "unknown" in statuses else "proved"


def all_hold(statement: str, parts: Iterable[Verdict]) -> Verdict:
    """The verdict on a conjunction: that of its first refuted part, or else of an unknown one."""
    undecided = None
    methods: dict[str, None] = {}
    queries: list[Query] = []
    for part in parts:
        if part.status != "proved":
            details = tuple(filter(None, (str(part.statement), *part.details)))
            undecided = replace(part, statement=statement, details=details, assumptions=())
            if part.status == "refuted":
                break
        methods.update(dict.fromkeys(part.method.split("; ")))
        queries += part.queries
    if undecided is not None:
        return undecided
    method = "; ".join(methods) or "finding nothing to check"
    return Verdict("proved", statement, method, queries=tuple(queries) or (Query(TRUE, ()),))

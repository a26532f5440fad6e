"""Two ways to ask Z3 whether each formula follows from what was stated before it."""

from typing import Any, Protocol

from idxverify.evidence.solver import check, new_solver

_MOST_GROWTH = 1000  # of a product, as it is expanded


class Judge(Protocol):
    def define(self, lines: list[str]) -> None: ...

    def state(self, formulas: str) -> None: ...

    def follows(self, formula: str) -> bool: ...

    def enter(self) -> None:
        """What is stated from here on is forgotten at the matching `leave`."""

    def leave(self) -> None: ...


def _linear_solver(context: Any, budget: int) -> Any:
    """The steps name the products that matter, and Z3's own search for them is slow."""
    solver = new_solver(context, budget)
    solver.set("arith.nl", False)
    return solver


class OneByOne:
    """A question for each formula, so that it is known which one fails."""

    def __init__(self, context: Any, budget: int) -> None:
        self._solver = _linear_solver(context, budget)
        self._parser = new_solver(context, budget)
        self._unsent: list[str] = []

    def define(self, lines: list[str]) -> None:
        self._unsent += lines

    def state(self, formulas: str) -> None:
        self._unsent.append(f"(assert (and {formulas}))")

    def follows(self, formula: str) -> bool:
        self.enter()
        self._add(f"(assert (not {formula}))")
        unsat = check(self._solver) is False
        self._solver.pop()
        return unsat

    def enter(self) -> None:
        self._send()
        self._solver.push()

    def leave(self) -> None:
        self._send()
        self._solver.pop()

    def _send(self) -> None:
        if self._unsent:
            self._add("\n".join(self._unsent))
            self._unsent.clear()

    def _add(self, text: str) -> None:
        """Z3's solver expands only short products of sums, so its simplifier goes first."""
        import z3

        self._parser.push()
        self._parser.from_string(text)
        for formula in self._parser.assertions():
            self._solver.add(z3.simplify(formula, som=True, som_blowup=_MOST_GROWTH))
        self._parser.pop()


class AllAtOnce:
    """Says yes to each formula on credit. One question then settles all, which is quicker."""

    def __init__(self, context: Any, budget: int) -> None:
        self._solver = _linear_solver(context, budget)
        self._lines: list[str] = []
        self._stated = ["true"]  # for each level, a letter that implies all stated so far
        self._failures: list[str] = []

    def define(self, lines: list[str]) -> None:
        self._lines += lines

    def state(self, formulas: str) -> None:
        letter = f"stated{len(self._lines)}"
        self._lines.append(
            f"(declare-const {letter} Bool)"
            f"(assert (=> {letter} (and {self._stated[-1]} {formulas})))"
        )
        self._stated[-1] = letter

    def follows(self, formula: str) -> bool:
        self._failures.append(f"(and {self._stated[-1]} (not {formula}))")
        return True

    def enter(self) -> None:
        self._stated.append(self._stated[-1])

    def leave(self) -> None:
        self._stated.pop()

    def all_follow(self) -> bool:
        some_fails = f"(assert (or false {' '.join(self._failures)}))"
        self._solver.from_string("\n".join([*self._lines, some_fails]))
        return check(self._solver) is False

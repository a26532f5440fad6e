"""A source of choices, in which 0 is always the simplest, so that Hypothesis can shrink them."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Option = TypeVar("Option")


class Choices:
    def __init__(self, below: Callable[[int], int]) -> None:
        """`below(n)` gives an integer from 0 up to n, as `random.randrange` does."""
        self.below = below

    def pick(self, options: Sequence[Option]) -> Option:
        return options[self.below(len(options))]

    def one_in(self, count: int) -> bool:
        return self.below(count) == count - 1

    def repeat(self, least: int, most: int, odds: int = 0) -> Iterator[int]:
        """Each further round has a choice of its own, so that shrinking can delete any one."""
        for number in range(most):
            if number >= least and not self.below(1 + (odds or most - least)):
                return
            yield number

    def order(self, count: int) -> list[int]:
        left = list(range(count))
        return [left.pop(self.below(len(left))) for _ in range(count)]

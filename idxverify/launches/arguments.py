"""What holds of a launcher's arguments: what the user assumes, and what any tensor must meet."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from idxverify.arith import Scope
from idxverify.errors import InputError
from idxverify.expr import (
    ZERO,
    Expr,
    Op,
    conjunction,
    fold,
    load,
    postorder,
    product,
    var,
    variables,
)
from idxverify.expr.every import Every, Span, as_fact
from idxverify.expr.parse import listed
from idxverify.formats.triton.storage import span_of
from idxverify.fusion import Tensor
from idxverify.fusion.operations import Input
from idxverify.infer.programs import Assumptions, names_in
from idxverify.launches.launched import arrays_in
from idxverify.prover import find_example

MULTIPROCESSORS = "multiprocessors"
_MOST_ELEMENTS = 2**40  # in a tensor, and the largest other size: more than any GPU holds


class Facts(NamedTuple):
    on_sizes: list[Expr]
    on_arrays: tuple[Every, ...]
    in_words: list[str]


def facts_on(arguments: Any, assume: Assumptions, budget: int) -> Facts:
    given, leaves = list(map(as_fact, listed(assume))), list(_leaves(arguments))
    tensors = _by_name([leaf for leaf in leaves if isinstance(leaf, Tensor)])
    integers = [leaf for leaf in leaves if isinstance(leaf, Expr)]
    _check_names(given, tensors, integers)
    facts = [fact for fact in given if isinstance(fact, Expr)]
    facts += [need.condition for tensor in tensors.values() for need in tensor.requirements]
    strides = (stride for tensor in tensors.values() for stride in _source(tensor).strides or ())
    scope, sizes = Scope(facts), [*map(_span, tensors.values()), *strides, *map(abs, integers)]
    limits = [size <= _MOST_ELEMENTS for size in sizes if not scope.holds(size <= _MOST_ELEMENTS)]
    find_example([*facts, *limits], budget)
    on_arrays = [fact for fact in given if isinstance(fact, Every)]
    for name in sorted({name for fact in on_arrays for name in arrays_in(fact)}):
        if (values := _source(tensors[name]).values) is not None:
            element = load(name, var("element'"))
            in_range = conjunction([values[0] <= element, element < values[1]])
            on_arrays.append(Every((Span("element'", ZERO, _span(tensors[name])),), in_range))
    in_words = [*map(str, given), "no tensor is empty"]
    if any(hasattr(leaf, "data_ptr") for leaf in leaves):
        in_words.append("ONLY the shapes of the real tensors given; use iv.tensor for all shapes")
    in_words += ["no tensor or size is past 2**40"] if limits else []
    return Facts(list(dict.fromkeys([*facts, *limits])), tuple(on_arrays), in_words)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _source(tensor: Tensor) -> Input:
    if not isinstance(tensor.operation, Input):
        raise InputError(f"An argument is {tensor}. Make each with tensor(name, shape, dtype).")
    return tensor.operation


def _span(tensor: Tensor) -> Expr:
    strides = _source(tensor).strides
    return span_of(tensor.shape, strides) if strides else fold(product(tensor.shape))


def _by_name(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for tensor in tensors:
        if found.setdefault(name := _source(tensor).name, tensor) is not tensor:
            raise InputError(f"Two tensors are named {name}. Give each its own name.")
    return found


def _check_names(
    facts: Sequence[Expr | Every], tensors: dict[str, Tensor], integers: Sequence[Expr]
) -> None:
    parts = list(integers)
    for tensor in tensors.values():
        parts += [*tensor.shape, *(_source(tensor).strides or ()), *(_source(tensor).values or ())]
    sizes = variables(*parts)
    arrays = {name for name, tensor in tensors.items() if tensor.dtype.kind in "iu"}
    for fact in facts:
        named, elements = names_in(fact)
        nodes = postorder(*(fact.parts if isinstance(fact, Every) else [fact]))
        if caret := [x for x in nodes if x.op is Op.XOR and not variables(x)]:
            raise InputError(f"An assumption has {caret[0]}, an exclusive or. A power is **.")
        if unknown := [name for name in named if name not in (*sizes, MULTIPROCESSORS)]:
            raise InputError(f"An assumption names {unknown[0]}, but the sizes are {sizes}.")
        wrong = [x for x in elements if x.name not in arrays or len(x.args) != 1]
        if wrong or (elements and isinstance(fact, Expr)):
            raise InputError(
                f"An assumption names {(wrong or elements)[0]}. State a fact on an integer tensor "
                "as all(... for u in range(k)), with one index, which counts elements in memory."
            )

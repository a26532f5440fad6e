"""A fusion, or a copy written in index expressions, as a function with plain loops."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from idxverify.check.context import Context
from idxverify.errors import InputError
from idxverify.expr import (
    TRUE,
    Conditions,
    Expr,
    ExprLike,
    as_conditions,
    conjunction,
    flatten,
    mentions,
    var,
    variables,
)
from idxverify.fusion import Fusion
from idxverify.ir import Buffer, For, If, Load, Statement, Store
from idxverify.ir.hints import Hints
from idxverify.ir.program import Launch, Program, assumed, shape_facts
from idxverify.ir.rewriting import expressions, nested
from idxverify.lower.programs import input_buffers
from idxverify.lower.values import ValueLowering
from idxverify.prover.iter_map import as_integers, as_iterators

Access = tuple[Iterable[ExprLike], Iterable[ExprLike]]


def copy_loops(
    iterators: Mapping[str, ExprLike] | Mapping[Expr, ExprLike],
    source: Access,
    destination: Access,
    guard: Conditions = (),
) -> Program:
    """`destination[index] = source[index]` at each point of the loops where the guard holds.

    Each side is a pair of a shape and an index. Any variable but an iterator is a size.
    """
    loops = [For(name, extent, ()) for name, extent in as_iterators(iterators).items()]
    names = [loop.name for loop in loops]
    for k, loop in enumerate(loops):
        if mentions(loop.extent, names[k:]):
            raise InputError(f"The extent of {loop.name} can use only the iterators before it.")
    read, written = _access("source", source, names), _access("destination", destination, names)
    copy: Statement = Store(*written, Load(*read))
    if (condition := conjunction(as_conditions(guard))) is not TRUE:
        copy = If(condition, (copy,))
    body, extents = nested(loops, (copy,)), (*read[0].shape, *written[0].shape)
    sizes = tuple(name for name in variables(*extents, *expressions(body)) if name not in names)
    return Program(
        name="the copy",
        parameters=(read[0], written[0]),
        outputs=(written[0],),
        sizes=sizes,
        launches=(Launch("the copy", body),),
        requirements=assumed(shape_facts(extents)),
    )


def _access(name: str, side: Access, iterators: Sequence[str]) -> tuple[Buffer, tuple[Expr, ...]]:
    if not isinstance(side, Sequence) or isinstance(side, str) or len(side) != 2:
        raise InputError(f'The {name} is a shape and an index, as (["m", "n"], ["i", "j"]).')
    shape, index = as_integers(side[0], "extents"), as_integers(side[1], "indices")
    if len(shape) != len(index) or any(mentions(extent, iterators) for extent in shape):
        raise InputError(f"The {name} needs a shape in the sizes, and one index for each axis.")
    return Buffer(name, np.dtype("float32"), shape, strided=True), index


def as_function(fusion: Fusion) -> Program:
    inputs = input_buffers(fusion, "contiguous")
    assumptions = tuple(need.condition for need in fusion.requirements)
    root, outputs, body = Context.of(assumptions), [], list[Statement]()
    for number, y in enumerate(fusion.outputs):
        outputs.append(Buffer(f"output {number}", y.dtype, y.shape))
        loops = [For(f"loop.{k}", extent, ()) for k, extent in enumerate(y.shape)]
        index = tuple(var(loop.name) for loop in loops)
        value = ValueLowering(inputs, root.inside(*loops), Hints()).element(y, index)
        body += nested(loops, (Store(outputs[-1], (flatten(index, y.shape),), value),))
    sizes = tuple(variables(*fusion.size_expressions, *assumptions))
    return Program(
        name="the fusion",
        parameters=(*inputs.values(), *outputs),
        outputs=tuple(outputs),
        sizes=sizes,
        launches=(Launch("the fusion", tuple(body)),),
        requirements=fusion.requirements,
    )

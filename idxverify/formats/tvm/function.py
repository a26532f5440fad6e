"""One TVMScript function as a Program."""

import ast
from collections.abc import Mapping

from idxverify.expr import variables
from idxverify.expr.parse import PlacedError
from idxverify.formats.tvm.buffers import Buffers
from idxverify.formats.tvm.data import ValueReader
from idxverify.formats.tvm.lookahead import declared_types, written_names
from idxverify.formats.tvm.loops import Loops
from idxverify.formats.tvm.machine_types import Integer
from idxverify.formats.tvm.names import Names
from idxverify.formats.tvm.statements import StatementReader, at_line
from idxverify.formats.tvm.syntax import refuse
from idxverify.ir import Body, stores_in
from idxverify.ir.program import Launch, Program, assumed, shape_facts
from idxverify.ir.rewriting import expressions


def read_function(node: ast.FunctionDef, outer: Mapping[str, Integer | str]) -> Program:
    """`outer` holds what the names from outside the function stand for."""
    names = Names(outer, written_names(node))
    values = ValueReader(names)
    buffers, loops = Buffers(names, values, declared_types(node)), Loops(names, values)
    buffers.read_signature(node)
    body = at_line(node.lineno, names.take_fits())
    body += StatementReader(names, values, buffers, loops).read_function(node.body)
    _refuse_changing_indices(names, buffers, body)
    for name in (*buffers.sizes, *names.size_types):
        if name in loops.variables:
            raise PlacedError(f"{name} names both a size and a loop. Rename one.", node)
    shapes = [n for buffer in (*buffers.parameters, *buffers.scratch) for n in buffer.shape]
    used = variables(*shapes, *expressions(body), *names.facts)
    sizes = tuple(name for name in used if name not in loops.variables)
    extents = [n for buffer in buffers.parameters for n in buffer.shape]
    return Program(
        name=node.name,
        parameters=tuple(buffers.parameters),
        scratch=tuple(buffers.scratch),
        sizes=sizes,
        size_types={name: names.type_of_size(name) for name in sizes},
        launches=(Launch(node.name, body),),
        requirements=assumed([*shape_facts(extents), *names.facts]),
        requires=tuple(names.requires),
    )


def _refuse_changing_indices(names: Names, buffers: Buffers, body: Body) -> None:
    written = {store.buffer for store in stores_in(body)}
    for buffer, place in names.index_reads.items():
        if buffer in written or buffer in buffers.scratch:
            refuse(place, f"is not supported as an index: the function writes {buffer.name}")

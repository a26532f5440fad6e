"""One launch of a kernel as a Program."""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from idxverify.arith import Scope
from idxverify.expr import ONE, TRUE, Expr
from idxverify.formats.triton.arithmetic import as_tensor, cast, is_number
from idxverify.formats.triton.builder import Builder, Contents, IsOneError, Notes
from idxverify.formats.triton.names import Function
from idxverify.formats.triton.statements import FunctionReader, is_constexpr
from idxverify.formats.triton.types import ARGUMENT_TYPES, BOOL, type_in_signature, type_named
from idxverify.formats.triton.values import Integer, NotModelledError
from idxverify.ir import BLOCK_AXES, Body, Buffer, For, stores_in
from idxverify.ir.rewriting import nested


@dataclass(frozen=True, eq=False)
class KernelLaunch:
    function: Function
    arguments: Mapping[str, Any]  # by name: pointers, tensors with their types, or plain numbers
    grid: tuple[Expr, Expr, Expr]
    contents: Mapping[Buffer, Contents] = field(default_factory=dict)  # of the user's own integers
    specialized: Collection[str] = ()  # the parameters that become constants when they are 1
    checks_assertions: bool = False


class ReadKernel(NamedTuple):
    body: Body  # what each program runs
    programs: list[For]  # the loops over the grid, with no bodies
    notes: Notes

    @property
    def in_grid(self) -> Body:
        return nested(self.programs, self.body)


def read_kernel(launch: KernelLaunch, sizes: Scope, decide: Callable[[Expr], bool]) -> ReadKernel:
    """Raises NotModelledError with the line, or DoesNotCompileError."""
    kernel = _read(launch, sizes, decide, launch.contents)
    written = {store.buffer for store in stores_in(kernel.body)}
    steady = {buffer: known for buffer, known in launch.contents.items() if buffer not in written}
    return kernel if len(steady) == len(launch.contents) else _read(launch, sizes, decide, steady)


def grid_loops(grid: Sequence[Expr], line: int) -> list[For]:
    """The first is there even if it has one program, since a kernel starts at it."""
    return [
        For(f"program.{axis}", extent, (), binding, line)
        for axis, (extent, binding) in enumerate(zip(grid, BLOCK_AXES, strict=True))
        if extent is not ONE or not axis
    ]


def _read(
    launch: KernelLaunch,
    sizes: Scope,
    decide: Callable[[Expr], bool],
    contents: Mapping[Buffer, Contents],
    ones: tuple[Expr, ...] = (),
) -> ReadKernel:
    builder, node = Builder(sizes, decide, launch.grid, contents), launch.function.node
    builder.ones = {ONE, *ones}
    builder.line, builder.checks_assertions = node.lineno, launch.checks_assertions
    try:
        with builder.block(TRUE) as body:
            arguments = {
                x.arg: _passed(
                    builder, launch.arguments[x.arg], x.annotation, x.arg in launch.specialized
                )
                for x in node.args.args
                if x.arg in launch.arguments
            }
            FunctionReader(builder, launch.function).call(launch.function, [], arguments)
    except IsOneError as found:
        return _read(launch, sizes, decide, contents, (*ones, *found.args))
    # Triton itself would refuse a kernel that gives one of Python's errors here.
    except (
        NotModelledError,
        TypeError,
        ValueError,
        LookupError,
        ArithmeticError,
        AttributeError,
        RecursionError,
    ) as error:
        raise NotModelledError(f"line {builder.line} is not modelled: {error}") from error
    return ReadKernel(tuple(body), grid_loops(launch.grid, node.lineno), builder.notes)


def _passed(builder: Builder, value: Any, annotation: ast.expr | None, is_specialized: bool) -> Any:
    """An integer has 32 bits if it fits them, unless its parameter names a type."""
    if is_constexpr(annotation):
        return value
    if isinstance(value, tuple):
        return tuple(_passed(builder, item, None, is_specialized) for item in value)
    if not is_number(value):
        return value
    builder.node = annotation or ast.Name("an argument")
    tensor = as_tensor(builder, value, ARGUMENT_TYPES)
    spelling = ast.unparse(annotation).strip("'\"").rpartition(".")[2] if annotation else ""
    if declared := type_named(spelling) or type_in_signature(spelling):
        return cast(builder, tensor, declared)
    if is_specialized and isinstance(tensor, Integer) and tensor.type != BOOL:
        if tensor.expr in builder.ones:
            return 1
        builder.may_be_one.add(tensor.expr)
    return tensor

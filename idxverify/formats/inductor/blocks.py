"""One program that stands for a kernel at every block size.

Inductor's kernels use a block size only to form `counter * BLOCK + lane`. So that sum becomes the
index of one parallel loop, as long as any block size could make it. The program then does all that
the kernel does at any of them, and orders less, so what is proved of it holds for each.
"""

from dataclasses import replace

from idxverify import limits
from idxverify.expr import ONE, ZERO, Expr, Op, ceildiv, fold, rewrite, substitute, var, variables
from idxverify.formats.inductor.launches import LARGEST_BLOCKS, InductorLaunch
from idxverify.formats.triton.kernels import ReadKernel, grid_loops
from idxverify.ir import Body, Fits, For, If, Statement
from idxverify.ir.rewriting import expressions, map_expressions


class _OtherUseError(Exception):
    """The kernel uses a block size in some other way."""


def for_every_block_size(launch: InductorLaunch, kernel: ReadKernel) -> Body | None:
    """`kernel` was read with each block size as a variable of its name."""
    blocks = {name: var(name) for name in launch.blocks}
    line, body = launch.kernel.function.node.lineno, kernel.body
    try:
        body = _with_reductions_joined(body)
        if launch.spills_into_z:
            body = _with_one_y_axis(body, launch.grid(blocks))
        for axis, (name, count) in reversed(list(enumerate(launch.counts().items()))):
            extent = _rounded_up(count, name) if name in blocks else count
            if name == "YBLOCK" and launch.spills_into_z:  # each layer may have a spare block
                extent += count // limits.GRID["blockIdx.y"]
            loop = For(f"program.{axis}", extent, body, line=line)
            body = (_joined(loop, name) if name in blocks else replace(loop, binding="parallel"),)
    except _OtherUseError:
        return None
    if not blocks.keys().isdisjoint(variables(*expressions(body))):
        return None
    # The grid is largest for blocks of one.
    largest = grid_loops(launch.grid(dict.fromkeys(blocks, ONE)), line)
    return (*body, *(If(loop.extent >= 1, (loop,), (), line) for loop in largest))


def _rounded_up(count: Expr, block: str) -> Expr:
    return fold(ceildiv(count, LARGEST_BLOCKS[block]) * LARGEST_BLOCKS[block])


def _with_one_y_axis(body: Body, grid: tuple[Expr, Expr, Expr]) -> Body:
    """With `program.1` for the block's number among all layers."""
    if grid[2] is ONE:
        return body
    whole, number = var("program.1") + var("program.2") * grid[1], var("layered")

    def without_layers(expr: Expr) -> Expr:
        expr = rewrite(expr, lambda node: number if node is whole else node)
        if {"program.1", "program.2"} & set(variables(_without_made_up(expr))):
            raise _OtherUseError
        return substitute(expr, {number.name: var("program.1"), "program.2": ZERO})

    return map_expressions(body, without_layers)


def _with_reductions_joined(body: Body) -> Body:
    def joined(statement: Statement) -> Statement:
        if isinstance(statement, Fits) and statement.expr.op is Op.MUL:  # a loop's last step
            trips, block = statement.expr.args
            if block.name in LARGEST_BLOCKS and trips.op is Op.CEILDIV and trips.args[1] is block:
                count = trips.args[0]
                return replace(statement, expr=_rounded_up(count, block.name), when=count >= 1)
        if isinstance(statement, For) and statement.extent.op is Op.CEILDIV:
            count, block = statement.extent.args
            if block.name in LARGEST_BLOCKS:
                inner = _with_reductions_joined(statement.body)
                loop = replace(statement, extent=_rounded_up(count, block.name), body=inner)
                return _joined(loop, block.name)
        return statement

    return tuple(map(joined, body))


def _joined(loop: For, block: str) -> For:
    """The loop's variable now counts lanes, and the loops over that block's lanes are gone."""
    counter, index = var(loop.name), var("joined")

    def without_lanes(body: Body, lane: Expr | None) -> Body:
        return tuple(x for statement in body for x in of_statement(statement, lane))

    def of_statement(statement: Statement, lane: Expr | None) -> Body:
        if isinstance(statement, For) and statement.extent is var(block):
            if lane is not None or not statement.name.startswith("lane."):
                raise _OtherUseError
            return without_lanes(statement.body, var(statement.name))
        if isinstance(statement, For):
            inner = without_lanes(statement.body, lane)
            return (replace(statement, extent=of_expression(statement.extent, lane), body=inner),)
        if isinstance(statement, If):
            then, otherwise = (
                without_lanes(x, lane) for x in (statement.then, statement.otherwise)
            )
            return (If(of_expression(statement.condition, lane), then, otherwise, statement.line),)
        return map_expressions([statement], lambda expr: of_expression(expr, lane))

    def of_expression(expr: Expr, lane: Expr | None) -> Expr:
        gone = {counter.name: counter} | ({} if lane is None else {lane.name: ZERO})
        if lane is not None:
            whole = counter * var(block) + lane
            expr = rewrite(expr, lambda node: index if node is whole else node)
        if not gone.keys().isdisjoint(variables(_without_made_up(expr))):
            raise _OtherUseError
        return substitute(expr, gone | {index.name: counter})

    return replace(loop, body=without_lanes(loop.body, None), binding="parallel")


def _without_made_up(expr: Expr) -> Expr:
    """A value that is not modelled names the loops around it only to differ between their turns."""
    return rewrite(expr, lambda node: ZERO if node.op is Op.LOAD and "." in node.name else node)

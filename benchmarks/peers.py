"""What our kernels are timed beside: PyTorch, and themselves without what the proofs allow."""

import re
from dataclasses import replace

import torch

from cuda_backend.arrays import library_of
from cuda_backend.emit import emit
from cuda_backend.launch import LaunchPlan
from cuda_backend.nvrtc import compile_cubin
from idxverify.api import variants_of
from idxverify.expr import Op, apply, conjunction, const, rewrite, substitute
from idxverify.ir import For, If, Launch, Store, statements
from idxverify.ir.rewriting import map_expressions, replace_statements
from idxverify.plan.baseline import baseline_bounds

C_DIVISION = {Op.UDIV: Op.TRUNCDIV, Op.UMOD: Op.TRUNCMOD, Op.DIV: Op.TRUNCDIV, Op.MOD: Op.TRUNCMOD}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Torch:
    """NumPy's spellings for PyTorch's functions."""

    reshape, permute_dims, broadcast_to = torch.reshape, torch.permute, torch.broadcast_to
    exp, sqrt, sum, mean, max = torch.exp, torch.sqrt, torch.sum, torch.mean, torch.amax
    concat, maximum = torch.cat, torch.clamp_min
    log, tanh, stack = torch.log, torch.tanh, torch.stack
    sin, where = torch.sin, torch.where

    @staticmethod
    def arange(stop):
        return torch.arange(stop, device=DEVICE)

    @staticmethod
    def astype(x, dtype):
        return x.to(getattr(torch, dtype))

    @staticmethod
    def roll(x, shift, axis):
        return torch.roll(x, shift, axis)

    @staticmethod
    def pad(x, widths):
        return torch.nn.functional.pad(x, [width for pair in reversed(widths) for width in pair])

    @staticmethod
    def take(x, indices, axis):
        return x[(slice(None),) * axis + (indices,)]

    @staticmethod
    def take_along_axis(x, indices, axis):
        return torch.gather(x, axis, indices)


def in_torch(workload):
    """Like a kernel, it gives one output as a tensor and several as a tuple."""

    def run(*arrays):
        results = tuple(result.contiguous() for result in workload.results(Torch, *arrays))
        return results[0] if len(results) == 1 else results

    return run


def compiled(workload, **options):
    torch.compiler.reset()
    return torch.compile(in_torch(workload), **options)


def with_static_shapes(workload):
    return compiled(workload, dynamic=False, mode="max-autotune-no-cudagraphs")


def with_dynamic_batch(workload, arrays):
    """Compiled for any value of the first size, and for these arrays' other sizes."""
    batch = next(iter(workload.sizes))
    # A mark stays on its tensor, where it would make the other peers dynamic too.
    aliases = [array.detach() for array in arrays]
    for alias, (_, _, shape) in zip(aliases, workload.specs(), strict=True):
        for axis, extent in enumerate(shape):
            if batch in re.findall(r"\w+", extent):
                torch._dynamo.mark_dynamic(alias, axis)
    call = compiled(workload, dynamic=False)
    return lambda *_: call(*aliases)


def _with_baseline_guards(body, hints):
    guarded = {}
    for statement in statements(body):
        is_vector = isinstance(statement, For) and statement.binding == "vectorize"
        if isinstance(store := statement.body[0] if is_vector else statement, Store):
            bounds = baseline_bounds(hints.stores[store.buffer].whole, rules="nvfuser")
            guard = conjunction(bound.condition for bound in bounds)
            if is_vector:
                guard = substitute(guard, {statement.name: const(int(statement.extent) - 1)})
            guarded[statement] = (If(guard, (statement,)),)
    return replace_statements(body, guarded)


def without_proofs(fusion, arrays, arch):
    """The same variant with nvFuser's predicates added, 64-bit indices and plain division."""

    def plain(node):
        return apply(C_DIVISION[node.op], *node.args) if node.op in C_DIVISION else node

    library = library_of(arrays)
    layouts = list(map(library.layout, arrays))
    variant, sizes = variants_of(fusion).choose(layouts, {})
    hints = variant.program.hints
    launches = tuple(
        Launch(
            kernel, map_expressions(_with_baseline_guards(body, hints), lambda e: rewrite(e, plain))
        )
        for kernel, body in variant.program.launches
    )
    program = replace(variant.program, launches=launches, index_type="int64")
    source = emit(program)
    plan = LaunchPlan(program, source, compile_cubin(source.text, arch), layouts, sizes, 0)
    return lambda *arrays: plan.run(library, arrays, ())[0]

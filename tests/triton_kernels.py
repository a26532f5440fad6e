"""Small kernels and launchers. A flag on each plants its fault."""

import functools

import torch
import triton
import triton.language as tl


@triton.jit
def copy_rows(x, out, stride, n, BLOCK: tl.constexpr, WIDE: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    value = tl.load(x + row * stride + columns, mask=columns < n)
    tl.store(out + row * n + columns, value, mask=columns < n)


def copy(x, wide=True):
    out, (m, n) = torch.empty(x.shape, dtype=x.dtype, device=x.device), x.shape
    copy_rows[(m,)](x, out, x.stride(0), n, triton.next_power_of_2(n), wide)
    return out


@triton.jit
def fill(out, n, BLOCK: tl.constexpr, MASKED: tl.constexpr = True, AXIS: tl.constexpr = 0):
    i = tl.program_id(AXIS).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 1.0, mask=i < n if MASKED else None)


def fill_in_blocks(x, masked=True, axis=0):
    grid = [1, 1]
    grid[axis] = triton.cdiv(len(x), 16)
    fill[tuple(grid)](x, len(x), 16, masked, axis)


@triton.jit
def fill_in_turns(out, n, rows_each, ROW: tl.constexpr):
    first = tl.program_id(0) * rows_each
    for row in range(first, min(first + rows_each, n)):
        tl.store(out + first * ROW + (row - first).to(tl.int64) * ROW, 1.0)


@functools.cache
def multiprocessors(device):
    on_gpu = device.type == "cuda"
    return torch.cuda.get_device_properties(device).multi_processor_count if on_gpu else 1


def fill_persistently(x):
    count = multiprocessors(x.device)
    fill_in_turns[(count,)](x, len(x), triton.cdiv(len(x), count), x.shape[1])


tuned_fill = triton.autotune([triton.Config({"BLOCK": size}) for size in (16, 64)], key=[])(
    triton.heuristics({"MASKED": lambda args: args["n"] % 16 != 0})(fill)
)


def fill_tuned(x):
    tuned_fill[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, len(x))


class Copy(torch.autograd.Function):
    """Only its backward pass is faulty, and only on a GPU."""

    @staticmethod
    def forward(ctx, x):
        return copy(x)

    @staticmethod
    def backward(ctx, gradient):
        return copy(gradient.contiguous(), wide=gradient.device.type != "cuda")


@torch.library.custom_op("idxverify_tests::copy", mutates_args=())
def custom_copy(x: torch.Tensor) -> torch.Tensor:
    return copy(x, wide=False)


custom_copy.register_fake(torch.empty_like)


@triton.jit
def look_up(table, ids, out):
    p = tl.program_id(0)
    tl.store(out + p, tl.load(table + tl.load(ids + p)))


def gather(table, ids):
    out = table.new_empty(len(ids))
    look_up[(len(ids),)](table, ids, out)
    return out


@triton.jit
def fill_segments(out, starts):
    p = tl.program_id(0)
    for i in range(tl.load(starts + p), tl.load(starts + p + 1)):
        tl.store(out + i, 1.0)


def fill_ragged(x, starts):
    fill_segments[(len(starts) - 1,)](x, starts)


@triton.jit
def grouped_tiles(out, m, n, GROUP: tl.constexpr, SHORT_GROUP: tl.constexpr):
    p, down, across = tl.program_id(0), tl.cdiv(m, 16), tl.cdiv(n, 32)
    first = p // (GROUP * across) * GROUP
    height = min(down - first, GROUP) if SHORT_GROUP else GROUP
    rows = (first + p % (GROUP * across) % height) * 16 + tl.arange(0, 16)[:, None]
    columns = p % (GROUP * across) // height * 32 + tl.arange(0, 32)[None, :]
    product = tl.dot(tl.zeros((16, 16), tl.float16), tl.zeros((16, 32), tl.float16))
    tl.store(out + rows * n + columns, product, mask=(rows < m) & (columns < n))


def fill_grouped(x, short_group=True):
    out, (m, n) = torch.empty_like(x), x.shape
    grouped_tiles[(triton.cdiv(m, 16) * triton.cdiv(n, 32),)](out, m, n, 8, short_group)
    return out


@triton.jit
def block_copy(x, out, m, n, CHECKED: tl.constexpr):
    corner = (tl.program_id(0) * 8, 0)
    source = tl.make_block_ptr(x, (m, n), (n, 1), corner, (8, 8), (1, 0))
    target = tl.make_block_ptr(out, (m, n), (n, 1), corner, (8, 8), (1, 0))
    for _ in range(0, n, 8):
        tl.store(target, tl.load(source, boundary_check=CHECKED), boundary_check=(0, 1))
        source, target = tl.advance(source, (0, 8)), tl.advance(target, (0, 8))


def copy_by_blocks(x, checked=(0, 1)):
    out, (m, n) = torch.empty_like(x), x.shape
    block_copy[(triton.cdiv(m, 8),)](x, out, m, n, checked)
    return out


@triton.jit
def walk(x, n):
    for start in range(0, n, 1024):
        tl.store(x + start, 1.0)


@triton.jit
def chase(links):
    at = 0
    while at >= 0:
        at = tl.load(links + at)


@triton.jit
def store_at_a_sum(x):
    tl.store(x + tl.sum(tl.arange(0, 2)), 1.0)


@triton.jit
def promising(x):
    tl.store(x + tl.multiple_of(tl.program_id(0), 16), 1.0)

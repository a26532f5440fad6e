"""Random small Triton kernels with their launchers, as text.

In a template, «right|wrong|wrong» is a place where a fault can be planted.
"""

import random
import re
import textwrap

_PLACE = re.compile(r"«([^«»]*)»")
_MODULE = """\
import torch
import triton
import triton.language as tl


@triton.jit
def spread(block, BLOCK: tl.constexpr):
    return block * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def kernel(x, ids, out, stride, m, n, A: tl.constexpr, B: tl.constexpr):
    p, q = tl.program_id(0), tl.program_id(1)
{body}


def launcher(x, ids):
    m, n = x.shape
    A, B = {blocks}
    out = {out}
    kernel[{grid}](x, ids, out, x.stride(0), m, n, A, B)
    return out
"""
_EMPTY = "torch.empty({}, dtype=x.dtype, device=x.device)"


def _blocks(size, block):
    return f"«triton.cdiv({size}, {block})|{size} // {block}»"


def _below(index, size):
    return f"({index} «<|<=» {size})"


class Generator:
    def __init__(self, rng):
        self._choice, self._rng = rng.choice, rng

    def module(self):
        kinds = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("_kind_")]
        parts = {
            "blocks": f"{self._choice((1, 2, 4))}, {self._choice((2, 4, 8))}",
            "out": _EMPTY.format("«m, n|m, n - 1|m + 1, n»"),
        } | self._choice(kinds)()
        body = textwrap.indent(textwrap.dedent(parts.pop("body")).strip("\n"), "    ")
        return _MODULE.format(body=body, **parts)

    def _lanes(self, block, size):
        return self._choice(
            (
                f"{block} * {size} + tl.arange(0, {size})",
                f"spread({block}, {size})",
                f"tl.arange(0, {size}) + {size} * {block}.to(tl.int64)",
                f"({block} + 1) * {size} - «1|0» - tl.arange(0, {size})",
                f"{block} * {size} + (tl.arange(0, {size}) ^ ({size} - 1))",
            )
        )

    def _row(self, row):
        """The same integer by a detour, which the wrong choice makes wrap."""
        return self._choice(
            (
                row,
                row,
                f"{row}.to(«tl.int32|tl.int8»)",
                f"({row}.to(«tl.int64|tl.int32») * 2**29 // 2**29)",
                f"({row} * 2**30 + {row} - {row} * 2**30)",
                f"({row} + «0|1»)",
                f"tl.minimum({row}, m - «1|2»)",
            )
        )

    def _copy(self, row, column, mask):
        source, target = self._row(row), f"«{row} * n|{row} * stride|{row} * m»"
        return (
            f"tl.store(out + {target} + {column}, "
            f"tl.load(x + {source} * stride + {column}, mask=«{mask}|None»), mask=«{mask}|None»)"
        )

    def _kind_flat(self):
        body = f"""
            i = {self._lanes("p", "B")}
            row, column = i // n, i % «n|(n + 1)»
            inside = {_below("i", "m * n")}
            value = tl.load(x + {self._row("row")} * stride + column, mask=inside)
            tl.store(out + i, value, mask=inside)
        """
        return {"body": body, "grid": f"({_blocks('m * n', 'B')},)"}

    def _kind_rows_in_turns(self):
        body = f"""
            columns = tl.arange(0, B)
            for row in range(«p|0», «m|m + 1», «tl.num_programs(0)|1»):
                value = tl.load(x + row * stride + columns, mask={_below("columns", "n")})
                tl.store(out + row * n + columns, value, mask={_below("columns", "n")})
        """
        grid = f"({self._choice(('2', '3', 'min(m, 2)'))},)"
        return {"body": body, "grid": grid, "blocks": "1, triton.next_power_of_2(«n|n // 2 + 1»)"}

    def _kind_whole_row(self):
        body = f"""
            columns = tl.arange(0, B)
            inside = {_below("columns", "n")}
            {self._copy("p", "columns", "inside")}
        """
        return {
            "body": body,
            "grid": "(«m|m + 1|m - 1»,)",
            "blocks": "1, «triton.next_power_of_2(n)|8»",
        }

    def _kind_loop(self):
        head, tail = self._choice(
            (
                ("for start in range(«0|1», n, «B|2 * B»):", "pass"),
                ("for start in range((n - «1|2») // B * B, «-1|0», -B):", "pass"),
                ("while start < «n|n - 1»:", "start += «B|B + 1»"),
            )
        )
        body = f"""
            start = 0
            {head}
                columns = start + tl.arange(0, B)
                {self._copy("p", "columns", "columns < n")}
                {tail}
        """
        return {"body": body, "grid": "(m,)"}

    def _kind_moving_pointers(self):
        body = f"""
            lanes = tl.arange(0, B)
            source = x + {self._row("p")} * stride + lanes
            out += p * n
            for k in range(«tl.cdiv(n, B)|n // B»):
                inside = lanes < n - «k * B|k»
                tl.store(out + lanes, tl.load(source, mask=inside), mask=inside)
                source += «B|stride»
                out += «B|1|B + 1»
        """
        return {"body": body, "grid": "(m,)"}

    def _kind_tile(self):
        across, down = _blocks("n", "B"), _blocks("m", "A")
        start, grid = self._choice(
            (
                ("pass", f"({down}, {across})"),
                ("p, q = q, p", f"({across}, {down})"),
                ("p, q = p // tl.cdiv(n, B), p % tl.cdiv(«n, B|m, A»)", f"({down} * {across},)"),
            )
        )
        body = f"""
            {start}
            rows = ({self._lanes("p", "A")})[:, None]
            columns = ({self._lanes("q", "B")})[None, :]
            inside = {_below("rows", "m")} & {_below("columns", "n")}
            {self._copy("rows", "columns", "inside")}
        """
        return {"body": body, "grid": grid}

    def _kind_transpose(self):
        body = f"""
            rows, columns = {self._lanes("p", "A")}, {self._lanes("q", "B")}
            inside = {_below("rows[:, None]", "m")} & {_below("columns[None, :]", "n")}
            tile = tl.load(x + (rows[:, None] % «m|n») * stride + columns[None, :] % n)
            places = columns[:, None] * «m|n» + rows[None, :]
            tl.store(out + places, tl.trans(tile), mask=tl.trans(inside))
        """
        grid = f"({_blocks('m', 'A')}, {_blocks('n', 'B')})"
        return {"body": body, "grid": grid, "out": _EMPTY.format("n, m")}

    def _kind_row_sum(self):
        body = f"""
            if p «>=|>» m:
                return
            total = tl.zeros([B], tl.float32)
            for start in range(0, n, B):
                columns = start + tl.arange(0, B)
                inside = {_below("columns", "n")}
                total += tl.load(x + {self._row("p")} * stride + columns, mask=inside, other=0.0)
            tl.store(out + «p|p // 2|0», tl.sum(total))
        """
        return {"body": body, "grid": f"(m + {self._choice((1, 2))},)", "out": _EMPTY.format("m")}

    def _kind_column_sum(self):
        body = f"""
            columns = {self._lanes("q", "B")}
            inside = {_below("columns", "n")}
            value = tl.load(x + {self._row("p")} * stride + columns, mask=inside, other=0.0)
            tl.«atomic_add|store»(out + columns, value, mask=«inside|None»)
        """
        return {"body": body, "grid": "(m, triton.cdiv(n, B))", "out": "x.new_zeros(«n|m»)"}

    def _kind_gather(self):
        index = self._choice(
            (
                "tl.load(ids + «p|p + 1»)",
                "m - «1|0» - tl.load(ids + p)",
                "(tl.load(ids + p) «+|-» 1) % m",
                "tl.maximum(tl.load(ids + p) - 1, «0|-1»)",
            )
        )
        body = f"""
            row, columns = {index}, {self._lanes("q", "B")}
            value = tl.load(x + row * stride + columns, mask={_below("columns", "n")})
            tl.store(out + «p|row» * n + columns, value, mask=columns < n)
        """
        return {"body": body, "grid": f"(m, {_blocks('n', 'B')})"}

    def _kind_stencil(self):
        reach = self._choice((1, 2))
        body = f"""
            columns, total = {self._lanes("q", "B")}, tl.zeros([B], tl.float32)
            for shift in tl.static_range(-{reach}, {reach + 1}):
                near = columns + shift
                inside = (near >= «0|-1») & {_below("near", "n")}
                total += tl.load(x + p * stride + near, mask=inside, other=0.0)
            if p > «0|-1»:
                total += tl.load(x + (p - 1) * stride + columns, mask=columns < n, other=0.0)
            tl.store(out + p * n + columns, total, mask={_below("columns", "n")})
        """
        return {"body": body, "grid": f"(m, {_blocks('n', 'B')})"}

    def _kind_scramble(self):
        guard = self._choice(
            (
                "tl.load(x + at, mask=«(at >= 0) & (at < n)|at < n|at >= 0»)",
                "tl.load(x + «tl.minimum(tl.maximum(at, 0), n - 1)|tl.minimum(at, n - 1)»)",
                "tl.load(x + «(at % n + n) % n|at % n»)",
                "tl.load(x + tl.where(«(at > 0) & (at < n)|at > 0», at, 0))",
            )
        )
        body = f"""
            i = p * B + tl.arange(0, B)
            at = {self._integer(3)}
            tl.store(out + i, {guard}, mask=i < m * n)
        """
        return {"body": body, "grid": "(triton.cdiv(m * n, B),)", "out": _EMPTY.format("m, n")}

    def _integer(self, depth):
        """Never a constant, and often negative."""
        if not depth:
            return self._choice(("i", "(i - n)", "(m - i)", "(i + p)", "-i"))
        a, b = (self._integer(self._rng.randrange(depth)) for _ in range(2))
        small = self._rng.randint(2, 5)
        return self._choice(
            (
                f"({a} + {b})",
                f"({a} - {b})",
                f"({a} * {small})",
                f"({a} // {small})",
                f"({a} // -{small})",
                f"({a} % {small})",
                f"({a} % m)",
                f"({a} >> 1)",
                f"({a} & {small})",
                f"(~{a})",
                f"tl.abs({a})",
                f"tl.maximum({a}, {b})",
                f"tl.where({a} < {b}, {a}, {small})",
                f"({a} + ({b} > 0))",
                f"tl.cdiv({a}, {small})",
            )
        )


def random_module(seed):
    """An odd seed has a wrong choice in one place, which may still be harmless."""
    rng = random.Random(seed)
    text = Generator(rng).module()
    wrong = rng.choice(list(_PLACE.finditer(text))).start() if seed % 2 else None

    def chosen(place):
        right, *wrongs = place[1].split("|")
        return rng.choice(wrongs) if place.start() == wrong else right

    return _PLACE.sub(chosen, text)

"""`idxverify draw`: save a picture of a dump's tensor, or of a tile's banks."""

import argparse
import re
from collections.abc import Callable

from idxverify.cli.common import Result, add_named_integers, read_domains, read_text
from idxverify.cli.expressions import read_guard
from idxverify.domain import Cute
from idxverify.errors import InputError
from idxverify.pictures import Picture, draw, draw_banks, draw_visits
from idxverify.pictures.graph import check_graph_size
from idxverify.plan.planning import plan_predicates

_NUMBER = r"\s*(-?[0-9]{1,18})\s*"


def add_arguments(add: Callable[..., object]) -> None:
    add("file", nargs="?", help="an nvFuser dump, or - for standard input")
    add("--output", required=True, metavar="FILE.svg", help="where to save the picture")
    add("--tensor", metavar="NAME", help="which tensor, if the dump has several")
    add("--visits", action="store_true", help="the grid of visits, in place of the graph")
    add_named_integers(add, "--size", "of the visits")
    add("--guard", action="append", default=[], metavar="EXPR", help="visit under your own")
    add("--tile", type=_tile, metavar="ROWS,COLUMNS", help="a tile's banks, in place of a dump")
    add("--bytes", type=int, metavar="N", help="of the tile's elements; 4 by default")
    add("--swizzle", metavar="KIND", help="xor, zshape, cyclic_shift, or CuTe's B,M,S")


def run_draw(arguments: argparse.Namespace) -> Result:
    if (arguments.file is None) == (arguments.tile is None):
        raise InputError("Name either a dump or a --tile to draw.")
    picture = _of_dump(arguments) if arguments.tile is None else _of_tile(arguments)
    picture.save(arguments.output)
    # A picture passes no judgement, so the exit status is 0 whatever it shows.
    data = {"status": "saved", "output": arguments.output}
    return Result("proved", f"saved {arguments.output}", data)


def _of_dump(arguments: argparse.Namespace) -> Picture:
    if arguments.bytes is not None or arguments.swizzle is not None:
        raise InputError("--bytes and --swizzle are for a --tile, not a dump.")
    domains = read_domains(read_text(arguments.file), arguments)
    if len(domains) != 1:
        raise InputError(f"The dump has {', '.join(domains)}. Pick one with --tensor.")
    [domain] = domains.values()
    if arguments.visits or arguments.size or arguments.guard:
        guard = read_guard(domain, arguments).exprs if arguments.guard else None
        return draw_visits(domain, guard, "trunc", sizes=dict(arguments.size))
    check_graph_size(domain)  # before planning, which takes far longer
    return draw(plan_predicates(domain, "trunc"))


def _of_tile(arguments: argparse.Namespace) -> Picture:
    for option in ("tensor", "visits", "size", "guard", "assume"):
        if getattr(arguments, option):
            raise InputError(f"--{option} is for a dump, not a --tile.")
    cute = re.fullmatch(",".join([_NUMBER] * 3), arguments.swizzle or "")
    swizzle = Cute(*map(int, cute.groups())) if cute else arguments.swizzle
    rows, columns = arguments.tile
    return draw_banks(rows, columns, 4 if arguments.bytes is None else arguments.bytes, swizzle)


def _tile(text: str) -> tuple[int, int]:
    if match := re.fullmatch(f"{_NUMBER}[,x]{_NUMBER}", text):
        return int(match[1]), int(match[2])
    raise argparse.ArgumentTypeError(f"write rows and columns, as in 32,32, not {text}")

"""Putting a bug into a lowered program, for the checker and the simulator to find."""

from dataclasses import replace

from idxverify import check_program
from idxverify.ir import Compute, For, Gather, If, Load, Lookup, Store
from idxverify.ir.hints import Hints


def planted(program, kind, bug):
    """With `bug` applied to each node of this kind. A statement for which it gives None goes.

    A load keeps its hints.
    """
    old = program.hints
    hints, edited_values = Hints(dict(old.stores), dict(old.reads), dict(old.trails)), {}

    def body(statements):
        return tuple(edited for edited in map(edit, statements) if edited is not None)

    def value(node):
        if node not in edited_values:
            edited_values[node] = edit(node)
        return edited_values[node]

    def edit(original):
        match node := original:
            case For():
                node = replace(node, body=body(node.body))
            case If():
                node = replace(node, then=body(node.then), otherwise=body(node.otherwise))
            case Store():
                node = replace(node, value=value(node.value))
            case Compute():
                node = replace(node, operands=tuple(map(value, node.operands)))
            case Lookup():
                node = replace(node, value=value(node.value))
            case Gather():
                node = Gather(value(node.lookup), value(node.element))
        node = bug(node) if isinstance(node, kind) else node
        for table in (hints.reads, hints.trails):
            if original in table and isinstance(node, Load):
                table[node] = table[original]
        return node

    launches = tuple(launch._replace(body=body(launch.body)) for launch in program.launches)
    return replace(program, launches=launches, hints=hints)


def without_hints(program):
    """The specification goes too, since only hints tie it to the loops."""
    return replace(program, hints=Hints(), specification=())


def with_read_hints(program, change):
    reads = {load: change(hint) for load, hint in program.hints.reads.items()}
    return replace(program, hints=replace(program.hints, reads=reads))


def refuted(program):
    return [v for v in check_program(program).obligations if v.status == "refuted"]


def line(program, words):
    """The one line of its report that has these words."""
    [verdict] = (v for v in check_program(program).obligations if words in v.statement)
    return verdict

"""Putting a bug into a lowered program, for the checker and the simulator to find."""

from dataclasses import replace

from idxverify.check.checker import check_program
from idxverify.ir import Compute, For, If, Store


def planted(program, kind, bug):
    """With `bug` applied to each node of this kind. A statement for which it gives None goes."""

    def body(statements):
        return tuple(edited for edited in map(edit, statements) if edited is not None)

    def edit(node):
        match node:
            case For():
                node = replace(node, body=body(node.body))
            case If():
                node = replace(node, then=body(node.then), otherwise=body(node.otherwise))
            case Store():
                node = replace(node, value=edit(node.value))
            case Compute():
                node = replace(node, operands=tuple(map(edit, node.operands)))
        return bug(node) if isinstance(node, kind) else node

    return replace(program, launches=tuple(x._replace(body=body(x.body)) for x in program.launches))


def refuted(program):
    return [v for v in check_program(program).obligations if v.status == "refuted"]


def line(program, words):
    """The one line of its report that has these words."""
    [verdict] = (v for v in check_program(program).obligations if words in v.statement)
    return verdict

"""State, for each load and store of one launch, that it stays within its storage."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from terms import Translator, Unreadable, fill
from wrapper import Launch, Pointer

BLOCKS = {"XBLOCK": 64, "YBLOCK": 8, "R0_BLOCK": 32}
MASK_POSITION = {"tl.load": 1, "tl.store": 2}


@dataclass(frozen=True)
class Access:
    line: int
    claim: str
    facts: tuple[str, ...]


class KernelReader:
    """Walks a kernel for one lane of one program, at one step of each reduction loop."""

    def __init__(self, launch: Launch):
        self.kernel = launch.kernel
        names = [parameter.arg for parameter in self.kernel.args.args]
        arguments = dict(zip(names, launch.arguments, strict=False))
        self.pointers = {k: v for k, v in arguments.items() if isinstance(v, Pointer)}
        self.scope = {k: v for k, v in arguments.items() if k not in self.pointers}
        self.scope |= {name: ast.Constant(size) for name, size in BLOCKS.items()}
        # A grid whose y axis overflows into z is read as one long y axis.
        self.scope |= {"tl.program_id(2)": ast.Constant(0), "tl.num_programs(1)": ast.Constant(1)}
        self.translator = Translator(self.scope, kernel=True)
        self.facts = []
        for position, axis in enumerate("xy"):
            if f"{axis}numel" in arguments:
                self.scope[f"tl.program_id({position})"] = pid = ast.Name(f"pid_{axis}")
                count, block = self.scope[f"{axis}numel"], self.scope[f"{axis.upper()}BLOCK"]
                self.assume("0 <= p and p < ceildiv(n, b)", p=pid, n=count, b=block)

    def assume(self, template: str, **parts: ast.expr) -> None:
        if (fact := ast.unparse(fill(template, **parts))) not in self.facts:
            self.facts.append(fact)

    def read(self, body: list[ast.stmt]) -> Iterator[Access | Unreadable]:
        for statement in body:
            if isinstance(statement, ast.For):
                yield from self.loop(statement)
                continue
            if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr):
                raise ValueError(f"{self.kernel.name}: cannot read line {statement.lineno}")
            for node in ast.walk(statement):
                if isinstance(node, ast.Call):
                    yield from self.call(node)
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(ast.Name(id=name)):
                    self.scope[name] = self.translator.attempt(statement.value)

    def loop(self, loop: ast.For) -> Iterator[Access | Unreadable]:
        if ast.unparse(loop.iter) != "tl.range(0, r0_numel, R0_BLOCK)":
            raise ValueError(f"{self.kernel.name}: cannot read line {loop.lineno}")
        outside = list(self.facts)
        assigned = [
            node.id
            for node in ast.walk(loop)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        ]
        carried = dict.fromkeys(assigned, Unreadable("carried by a loop"))
        self.scope |= carried
        self.scope[loop.target.id] = start = fill("r0_step * b", b=self.scope["R0_BLOCK"])
        self.assume("0 <= r0_step")
        self.assume("a < n", a=start, n=self.scope["r0_numel"])
        yield from self.read(loop.body)
        self.scope |= carried
        self.facts = outside

    def call(self, node: ast.Call) -> Iterator[Access | Unreadable]:
        name = ast.unparse(node.func)
        if name == "tl.arange":
            block = node.args[1].id
            self.scope[ast.unparse(node)] = lane = ast.Name(f"lane_{block[0].lower()}")
            self.assume("0 <= a and a < b", a=lane, b=self.scope[block])
        elif name == "tl.device_assert":
            if not isinstance(checked := self.translator.attempt(node.args[0]), Unreadable):
                self.assume("a", a=checked)
        elif name in MASK_POSITION:
            try:
                yield self.access(node, node.args[MASK_POSITION[name] :][:1])
            except Unreadable as error:
                yield error

    def access(self, node: ast.Call, masks: list[ast.expr]) -> Access:
        match node.args[0]:
            case ast.BinOp(ast.Name(id=name), ast.Add(), index) if name in self.pointers:
                pointer = self.pointers[name]
            case _:
                raise Unreadable("unknown buffer")
        claim = fill(
            "0 <= start + i and start + i < size",
            start=pointer.offset,
            i=self.translator.term(index),
            size=pointer.size,
        )
        masks = [
            ast.unparse(self.translator.term(mask)) for mask in masks if ast.unparse(mask) != "None"
        ]
        return Access(node.lineno, ast.unparse(claim), (*self.facts, *masks))


def accesses(launch: Launch) -> Iterator[Access | Unreadable]:
    """Each access as a claim, or the reason why it cannot be one."""
    return KernelReader(launch).read(launch.kernel.body)

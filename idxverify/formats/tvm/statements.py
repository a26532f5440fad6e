"""The statements of a TVMScript function."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import replace

from idxverify.expr import TRUE, Expr, conjunction
from idxverify.expr.walk import reads_memory
from idxverify.formats.tvm.axes import AXES, Axes
from idxverify.formats.tvm.buffers import DECLARATIONS, Buffers
from idxverify.formats.tvm.data import ValueReader, reads
from idxverify.formats.tvm.integers import can_fail
from idxverify.formats.tvm.loops import Head, Loops
from idxverify.formats.tvm.machine_types import Integer, integer_type
from idxverify.formats.tvm.names import Names, Thread
from idxverify.formats.tvm.syntax import SCALAR_TYPE, arguments, declared_type, intrinsic, refuse
from idxverify.ir import (
    Allocate,
    Barrier,
    Body,
    Compute,
    DType,
    Evaluate,
    If,
    Load,
    Statement,
    Store,
    Value,
    values,
)
from idxverify.ir.rewriting import nested

# They describe the code around them, and do nothing.
_ANNOTATIONS = {"func_attr", "func_name", "reads", "writes", "block_attr", "sblock_attr"}
_PLAIN_ATTRIBUTES = {
    *("compute_scope", "reduce_scope", "storage_alignment", "volatile_scope"),
    *("target", "device_id", "device_type"),
}
_BLOCK_WIDE_SCOPES = ("shared", "shared.dyn")


class StatementReader:
    def __init__(self, names: Names, values: ValueReader, buffers: Buffers, loops: Loops) -> None:
        self._names, self._values, self._buffers, self._loops = names, values, buffers, loops
        self._axes = Axes(names, values)

    def read_function(self, nodes: Sequence[ast.stmt]) -> Body:
        """A return is modelled only at the very end, where it skips nothing."""
        if (returned := _returned(nodes[-1])) is None:
            return self.read(nodes)
        call = ast.Call(ast.Name("evaluate"), [returned], [])
        return self.read([*nodes[:-1], ast.copy_location(ast.Expr(call), nodes[-1])])

    def read(self, nodes: Sequence[ast.stmt]) -> Body:
        found: list[Statement] = []
        for k, node in enumerate(nodes):
            call = node.value if isinstance(node, ast.Assign | ast.Expr) else None
            if isinstance(call, ast.Call) and intrinsic(call) == "launch_thread":
                target = node.targets[0] if isinstance(node, ast.Assign) else None
                launch = self._loop_nest([self._loops.launch(call, target)], nodes[k + 1 :], call)
                return (*found, *at_line(node.lineno, launch))
            statements = self._statement(node)
            # A statement with a body has taken its own, before that body was read.
            found += at_line(node.lineno, (*self._names.take_fits(), *statements))
        return tuple(found)

    def _nested(self, nodes: Sequence[ast.stmt]) -> Body:
        with self._names.scope():
            return self.read(nodes)

    def _statement(self, node: ast.stmt) -> Sequence[Statement]:
        match node:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                return ()
            case ast.Expr(value=call) if intrinsic(call) in _ANNOTATIONS:
                return ()
            case ast.Expr(value=ast.Call() as call):
                return self._call(call)
            case ast.For(iter=ast.Call() as call, orelse=[]):
                return self._loop_nest(self._loops.heads(node, call), node.body, call)
            case ast.If():
                test, fits = self._values.condition(node.test), self._names.take_fits()
                return (*fits, If(test, self._nested(node.body), self._nested(node.orelse)))
            case ast.With(items=[ast.withitem(context_expr=ast.Call() as call) as item]):
                return self._with(node, call, item.optional_vars)
            case ast.AugAssign(target=ast.Subscript() as place):
                value = ast.copy_location(ast.BinOp(place, node.op, node.value), node)
                return self._assign(place, value)
            case ast.Assign(targets=[target], value=value):
                return self._assign(target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                cast = ast.copy_location(ast.Call(node.annotation, [value], []), node)
                is_typed = SCALAR_TYPE.fullmatch(intrinsic(node.annotation))
                return self._assign(target, cast if is_typed else value)
        return refuse(node)

    def _call(self, call: ast.Call) -> Sequence[Statement]:
        match intrinsic(call), call.args:
            case "tvm_storage_sync", _:
                return self._barrier(call)
            case "evaluate", [ast.Call() as inner] if intrinsic(inner) in (
                "tvm_storage_sync",
                "assume",
            ):
                return self._call(inner)
            case "evaluate", [given] if not call.keywords:
                return self._evaluated(given)
            case "assume", [given]:
                fact = self._values.condition(given)
                if not self._names.is_at_top or reads_memory(fact):
                    refuse(call, "is supported only on sizes, outside every loop and block")
                self._names.facts.append(fact)
                self._names.take_fits()  # an assumption is never computed
                return ()
        return () if _is_plain_attribute(call) else refuse(call)

    def _barrier(self, call: ast.Call) -> Sequence[Statement]:
        given = arguments(call, "storage_scope", "is_load", "num_blocks", "dtype")
        if "storage_scope" not in given:
            refuse(call, "needs a scope")
        scope = self._names.text(given["storage_scope"])
        if scope == Barrier().scope:
            refuse(call, "names no scope of TVM's")
        extras = (given[key] for key in ("is_load", "num_blocks") if key in given)
        barrier = Barrier() if scope in _BLOCK_WIDE_SCOPES else Barrier(scope=scope)
        return (*(each for extra in extras for each in self._evaluated(extra)), barrier)

    def _evaluated(self, node: ast.expr) -> Sequence[Statement]:
        return _evaluations(reads(self._values.value(node)))

    def _with(self, node: ast.With, call: ast.Call, target: ast.expr | None) -> Body:
        match intrinsic(call), target:
            case "block" | "sblock", _:
                return self._block(node.body)
            case "init", _:
                return (If(conjunction(self._axes.first_step), self._nested(node.body)),)
            case "launch_thread", _:
                return self._loop_nest([self._loops.launch(call, target)], node.body, call)
            case "LetStmt", ast.Name() as variable:
                with self._names.scope():
                    let = self._let(variable, _bound_value(call))
                    return (*self._names.take_fits(), *let, *self.read(node.body))
            case "allocate", ast.Name(name):
                with self._names.scope():
                    allocation = self._buffers.declare(name, call)
                    return (*self._names.take_fits(), *allocation, *self.read(node.body))
        return self._nested(node.body) if _is_plain_attribute(call) else refuse(node)

    def _assign(self, target: ast.expr, value: ast.expr) -> Sequence[Statement]:
        if isinstance(target, ast.Subscript):
            buffer, index = self._values.place(target)
            return (Store(buffer, index, _stored(self._values.value(value), buffer.dtype)),)
        if isinstance(value, ast.Call) and intrinsic(value) == "axis.remap":
            self._axes.remap(target, value)
            return ()
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            if not all(map(declared_type, value.elts)) or len(target.elts) != len(value.elts):
                refuse(target, "is supported only to declare sizes")
            for name, declaration in zip(target.elts, value.elts, strict=True):
                self._assign(name, declaration)
            return ()
        if not isinstance(target, ast.Name):
            refuse(target, "is not supported on the left of =")
        if isinstance(value, ast.Call):
            return self._assign_call(target, value)
        return self._let(target, value)

    def _assign_call(self, target: ast.Name, call: ast.Call) -> Sequence[Statement]:
        kind = intrinsic(call)
        if kind in DECLARATIONS:
            return self._buffers.declare(target.id, call)
        if kind in AXES:
            return self._bind(target.id, *self._axes.axis(call))
        if kind == "Bind":
            return self._let(target, _bound_value(call))
        if kind == "meta_var" and len(call.args) == 1 and not self._names.is_own(target.id):
            self._names.bound[target.id] = self._values.macro(call.args[0])
            return ()
        if kind == "env_thread":
            self._names.bound[target.id] = self._thread(call)
            return ()
        if (type_name := declared_type(call)) is None:
            return self._let(target, call)
        if target.id in self._loops.variables:
            refuse(target, "names a loop, so it cannot be declared as a size")
        if kind == "var" and call.args:
            type_name = self._names.text(call.args[0])
        self._buffers.declare_scalar(target, type_name)
        return ()

    def _thread(self, call: ast.Call) -> Thread:
        given = arguments(call, "thread_tag", "dtype")
        kind = integer_type(self._names.text(given["dtype"]) if "dtype" in given else "int32")
        if "thread_tag" not in given or kind is None:
            refuse(call, "needs a thread, and an integer type")
        return Thread(self._names.text(given["thread_tag"]), kind)

    def _let(self, target: ast.Name, node: ast.expr) -> Sequence[Statement]:
        if self._names.is_own(target.id):
            refuse(target, "is assigned twice, which is not supported")
        if (integer := self._values.integer(node)) is not None:
            return self._bind(target.id, integer, node)
        # Data is read here, and may be overwritten before it is used.
        value = self._values.value(node)
        scalar = self._buffers.temporary(target.id, value.dtype)
        self._names.bound[target.id] = Load(scalar, ())
        return Allocate(scalar), Store(scalar, (), value)

    def _bind(self, name: str, integer: Integer, node: ast.expr) -> Sequence[Statement]:
        is_copy = self._values.is_copy(node)
        bound = self._names.bind(name, integer)
        if is_copy:
            self._names.copies.add(bound)
        return _evaluations([integer.expr])

    def _block(self, nodes: Sequence[ast.stmt]) -> Body:
        """T.where guards the whole block and its axes, wherever it stands in it."""
        guards = {
            node: node.value.args[0]
            for node in nodes
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
            if intrinsic(node.value) == "where" and len(node.value.args) == 1
        }
        guard = conjunction(map(self._values.condition, guards.values()))
        fits, outer = self._names.take_fits(), self._axes
        self._axes = Axes(self._names, self._values)
        body = self._nested([node for node in nodes if node not in guards])
        self._axes = outer
        if not guards:
            return body
        guarded = body if guard is TRUE else (If(guard, body),)
        return at_line(next(iter(guards)).lineno, (*fits, *guarded))

    def _loop_nest(self, heads: Sequence[Head], nodes: Sequence[ast.stmt], place: ast.Call) -> Body:
        fits = self._names.take_fits()
        with self._names.scope():
            loops = self._loops.enter(heads, self._buffers.sizes, place)
            return (*fits, *nested(loops, self.read(nodes)))


def at_line(line: int, statements: Iterable[Statement]) -> Body:
    return tuple(each if each.line else replace(each, line=line) for each in statements)


def _returned(node: ast.stmt) -> ast.expr | None:
    match node:
        case ast.Return(value):
            return value
        case ast.Expr(ast.Call(_, [value], [] | [ast.keyword("dtype")]) as call) if (
            intrinsic(call) == "ret"
        ):
            return value
        case ast.Expr(ast.Call(_, [inner], []) as call) if intrinsic(call) == "evaluate":
            return _returned(ast.Expr(inner))
    return None


def _bound_value(call: ast.Call) -> ast.expr:
    """TVM does not convert it: a type that is given has to be its own."""
    given = arguments(call, "value", "type_annotation")
    return given["value"] if "value" in given else refuse(call, "needs a value")


def _evaluations(exprs: Iterable[Expr]) -> Sequence[Statement]:
    return [Evaluate(expr) for expr in exprs if can_fail(expr)]


def _is_plain_attribute(call: ast.Call) -> bool:
    """A hint to the compiler. The others bind a thread or a buffer, and so change the meaning."""
    match call.args:
        case [_, ast.Constant(str(key)), _] if intrinsic(call) == "attr":
            return key.startswith("pragma_") or key in _PLAIN_ATTRIBUTES
    return False


def _stored(value: Value, dtype: DType) -> Value:
    """A store converts, so data of another type is no copy."""
    if all(part.dtype == dtype for part in values(value) if isinstance(part, Load)):
        return value
    return Compute("astype", (value,), value.dtype)

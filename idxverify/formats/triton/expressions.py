"""The value of an expression in a kernel's text."""

import ast
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from idxverify.expr import Expr, Op, fold, product
from idxverify.formats.triton import library, memory, shapes
from idxverify.formats.triton.arithmetic import (
    as_integer,
    as_tensor,
    binary,
    cast,
    either,
    inverted,
)
from idxverify.formats.triton.builder import Builder
from idxverify.formats.triton.constants import (
    OPERATORS,
    attribute_of_type,
    is_true,
    of_constants,
    plain,
)
from idxverify.formats.triton.names import Builtin, Function, Module, look_up
from idxverify.formats.triton.types import BOOL, PointerType, Type
from idxverify.formats.triton.values import (
    Floats,
    Integer,
    NotModelledError,
    Pointer,
    Tensor,
    Window,
)
from idxverify.ir import If

Call = Callable[[Function, list[Any], dict[str, Any]], Any]
_MOST_ITEMS = 1024
_OF_WINDOW: dict[str, Callable[..., Any]] = {
    "load": memory.load_tensor_descriptor,
    "store": memory.store_tensor_descriptor,
    "advance": memory.advance,
}


class ExpressionReader:
    """For one call of one function. `call` reads a helper that it calls in turn."""

    def __init__(self, builder: Builder, function: Function, call: Call, has_lines: bool) -> None:
        """Without lines of its own, as in another file, all is put down to the calling line."""
        self.builder, self._function, self._call, self._has_lines = (
            builder,
            function,
            call,
            has_lines,
        )
        self.variables: dict[str, Any] = {}

    def reach(self, node: ast.expr | ast.stmt) -> None:
        self.builder.node = node
        if self._has_lines:
            self.builder.line = node.lineno

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                is_local = name in self.variables
                return self.variables[name] if is_local else look_up(self._function, name)
            case ast.Tuple(items) | ast.List(items):
                return _not_huge(tuple(self._values(items)))
            case ast.Attribute(owner, name):
                return self._attribute(self.value(owner), name)
            case ast.Subscript(owner, key):
                return self._subscript(self.value(owner), self.value(key))
            case ast.Slice(lower, upper, step):
                return slice(*(end and self.value(end) for end in (lower, upper, step)))
            case ast.BinOp(left, kind, right) | ast.Compare(left, [kind], [right]):
                return self.operation(node, kind, self.value(left), self.value(right))
            case ast.UnaryOp(kind, operand):
                return self._unary(node, kind, self.value(operand))
            case ast.BoolOp():
                return self._connective(node)
            case ast.IfExp():
                return self._choice(node)
            case ast.Call():
                return self._called(node)
            case ast.JoinedStr():
                return ""
        self.reach(node)
        raise NotModelledError(f"`{ast.unparse(node)}` is of a kind that is not read")

    def _values(self, nodes: list[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            found += self.value(node.value) if isinstance(node, ast.Starred) else [self.value(node)]
        return found

    def operation(self, node: ast.expr | ast.stmt, kind: ast.AST, a: Any, b: Any) -> Any:
        self.reach(node)
        if isinstance(kind, ast.Is | ast.IsNot):
            a, b = (
                self.is_true(x) if isinstance(x, Expr) and x.is_condition else x for x in (a, b)
            )
            is_same = a is b or (isinstance(a, Type) and a == b)
            return is_same == isinstance(kind, ast.Is)
        if type(kind) not in OPERATORS:
            raise NotModelledError(f"the operator {type(kind).__name__} is not read")
        has_none = a is None or b is None
        if has_none or not (isinstance(a, Tensor) or isinstance(b, Tensor)):
            return _not_huge(of_constants(type(kind), a, b))
        if (op := OPERATORS[type(kind)][1]) is None:
            return library.quotient(self.builder, a, b)
        return binary(self.builder, op, a, b)

    def _unary(self, node: ast.expr, kind: ast.unaryop, operand: Any) -> Any:
        self.reach(node)
        is_tensor = isinstance(operand, Tensor)
        if isinstance(kind, ast.Not):
            return (
                inverted(self.builder, self.test(operand))
                if is_tensor
                else not self.is_true(operand)
            )
        if isinstance(kind, ast.Invert):
            return (
                inverted(self.builder, operand) if is_tensor else of_constants(ast.Sub, -1, operand)
            )
        is_bool = isinstance(operand, Integer) and operand.type == BOOL
        if isinstance(kind, ast.UAdd) or is_bool:  # in one bit, -1 is 1
            return operand
        return (
            binary(self.builder, Op.SUB, 0, operand)
            if is_tensor
            else of_constants(ast.Sub, 0, operand)
        )

    def is_true(self, constant: Any) -> bool:
        return is_true(self.builder, constant)

    def test(self, value: Any) -> Integer:
        return as_integer(self.builder, cast(self.builder, value, BOOL))

    def _connective(self, node: ast.BoolOp) -> Any:
        """Constants short-circuit. Tensors do not."""
        is_or, tests, value = isinstance(node.op, ast.Or), [], None
        for operand in node.values:
            if isinstance(value := self.value(operand), Tensor):
                tests.append(self.test(value))
            elif self.is_true(value) == is_or:
                return value
        join = partial(binary, self.builder, Op.BITOR if is_or else Op.BITAND)
        return reduce(join, tests[1:], as_tensor(self.builder, tests[0])) if tests else value

    def _choice(self, node: ast.IfExp) -> Any:
        builder = self.builder
        if not isinstance(condition := self.value(node.test), Tensor):
            return self.value(node.body if self.is_true(condition) else node.orelse)
        test, arms, bodies = self.branch_test(condition), [], []
        for arm in (node.body, node.orelse):
            with builder.block(test.expr) as body:
                arms.append(as_tensor(builder, self.value(arm)))
            bodies.append(tuple(body))
        if any(bodies):
            builder.emit(If(test.expr, bodies[0], bodies[1], builder.line))
        return either(builder, test, *arms)

    def branch_test(self, condition: Tensor) -> Integer:
        test = self.test(condition)
        if any(plain(extent) != 1 if extent.op is Op.CONST else True for extent in test.shape):
            raise NotModelledError("a branch depends on a whole block")
        self.builder.require(test.needs)
        return Integer(BOOL, (), test.expr)

    def _attribute(self, owner: Any, name: str) -> Any:
        match owner:
            case Module():
                return owner.attribute(name)
            case Type() | PointerType():
                answer = attribute_of_type(owner, name)
                return Builtin(name, lambda _: answer) if name.startswith("is_") else answer
            case Integer() | Floats() | Pointer() | Window():
                return self._attribute_of_tensor(owner, name)
        if name == "value":  # of a tl.constexpr
            return owner
        if name == "to" and isinstance(owner, int | float | Expr):  # which an argument of 1 may be
            return self._attribute_of_tensor(as_tensor(self.builder, owner), name)
        raise NotModelledError(f"the attribute {name} of {owner!r} is read")

    def _attribute_of_tensor(self, owner: Tensor | Window, name: str) -> Any:
        if name in ("dtype", "type"):
            pointer = owner.base if isinstance(owner, Window) else owner
            return PointerType(pointer.element) if isinstance(pointer, Pointer) else pointer.type
        if name in ("shape", "numel"):
            return (
                tuple(map(plain, owner.shape))
                if name == "shape"
                else plain(fold(product(owner.shape)))
            )
        if name == "T":
            return shapes.permute(self.builder, owner)
        methods = _OF_WINDOW if isinstance(owner, Window) else library.LANGUAGE
        if (function := methods.get(name)) is None:
            return Builtin(name)
        return Builtin(name, lambda builder, *args, **more: function(builder, owner, *args, **more))

    def _subscript(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, Tensor):
            return shapes.subscripted(self.builder, owner, key if isinstance(key, tuple) else [key])
        if isinstance(owner, tuple) and isinstance(key, int | slice):
            return owner[key]
        raise NotModelledError("something that is no block or tuple is indexed")

    def arguments(self, node: ast.Call) -> tuple[list[Any], dict[str, Any]]:
        if any(keyword.arg is None for keyword in node.keywords):
            raise NotModelledError("a call has ** in its arguments")
        by_position = self._values(node.args)
        return by_position, {str(x.arg): self.value(x.value) for x in node.keywords}

    def _called(self, node: ast.Call) -> Any:
        callee = self.value(node.func)
        by_position, by_name = self.arguments(node)
        self.reach(node)
        if isinstance(callee, Function):
            result = self._call(callee, by_position, by_name)
            self.reach(node)
            return result
        if not isinstance(callee, Builtin) or callee.call is None:
            raise NotModelledError(f"{ast.unparse(node.func)} is called")
        return plain(callee.call(self.builder, *by_position, **by_name))


def _not_huge(value: Any) -> Any:
    """Since the text may be anyone's."""
    pending, count = [value], 0
    while pending and count <= _MOST_ITEMS:
        item = pending.pop()
        pending += item if isinstance(item, tuple) else ()
        count += len(item) // _MOST_ITEMS + 1 if isinstance(item, str) else 1
    if count > _MOST_ITEMS:
        raise NotModelledError("a constant is too large")
    return value

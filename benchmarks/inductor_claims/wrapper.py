"""Follow the `call` function of Inductor's output code, to find each launch and its buffers."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from terms import Scope, Translator, Unreadable, fill


@dataclass(frozen=True)
class Pointer:
    """An offset into a storage of `size` elements."""

    offset: ast.expr
    size: ast.expr


@dataclass(frozen=True)
class Launch:
    kernel: ast.FunctionDef
    arguments: list[Pointer | ast.expr | Unreadable]


def kernels(module: ast.Module) -> dict[str, ast.FunctionDef]:
    found = {}
    for statement in module.body:
        match statement:
            case ast.Assign(
                targets=[ast.Name(id=name)],
                value=ast.Call(func=ast.Attribute(attr="triton"), args=[_, source]),
            ):
                body = ast.parse(source.value).body
                found[name] = [node for node in body if isinstance(node, ast.FunctionDef)][-1]
    return found


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.With):
            yield from statements(statement.body)
        else:
            yield statement


def launches(code: str, sizes: Scope) -> Iterator[Launch]:
    module = ast.parse(code)
    defined = kernels(module)
    scalars, pointers = dict(sizes), {}
    translator = Translator(scalars)

    def storage(shape: ast.Tuple, strides: ast.Tuple) -> Pointer:
        size = ast.Constant(1)
        for extent, stride in zip(shape.elts, strides.elts, strict=True):
            size = fill(
                "a + (n - 1) * s", a=size, n=translator.term(extent), s=translator.term(stride)
            )
        return Pointer(ast.Constant(0), size)

    def value(node: ast.expr) -> Pointer | ast.expr | Unreadable:
        match node:
            case ast.Name(id=name) if name in pointers:
                return pointers[name]
            case ast.Call(func=ast.Name(id="empty_strided_cuda"), args=[shape, strides, _]):
                return storage(shape, strides)
            case ast.Call(func=ast.Name(id="reinterpret_tensor"), args=[base, _, _, offset]):
                if isinstance(base := value(base), Pointer):
                    start = fill("a + b", a=base.offset, b=translator.term(offset))
                    return Pointer(start, base.size)
        return translator.attempt(node)

    call = next(n for n in ast.walk(module) if isinstance(n, ast.FunctionDef) and n.name == "call")
    for statement in statements(call.body):
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) if name not in sizes:
                result = value(statement.value)
                (pointers if isinstance(result, Pointer) else scalars)[name] = result
            case ast.Expr(
                ast.Call(
                    func=ast.Name(id="assert_size_stride"),
                    args=[ast.Name(id=name), shape, strides, *_],
                )
            ):
                pointers.setdefault(name, storage(shape, strides))
            case ast.Expr(ast.Call(func=ast.Attribute(ast.Name(id=name), "run"), args=args)):
                yield Launch(defined[name], [value(arg) for arg in args])

"""Reading the body of a kernel, and of each helper where it is called."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from idxverify.expr import FALSE, TRUE, fold
from idxverify.formats.triton.arithmetic import as_tensor, either, is_number
from idxverify.formats.triton.builder import Builder
from idxverify.formats.triton.constants import pinned
from idxverify.formats.triton.expressions import ExpressionReader
from idxverify.formats.triton.loops import ReadBody, Variables, read_loop, read_while
from idxverify.formats.triton.names import Builtin, Function
from idxverify.formats.triton.values import Integer, NotModelledError, Tensor
from idxverify.ir import If

_MOST_STATEMENTS = 20_000  # counting each call and each unrolled iteration
_DEEPEST_CALL = 20


class _Returned(NamedTuple):
    value: Any


class FunctionReader:
    def __init__(self, builder: Builder, kernel: Function) -> None:
        self.builder, self._kernel = builder, kernel
        self._statements_left, self._depth = _MOST_STATEMENTS, 0

    def call(self, function: Function, by_position: list[Any], by_name: dict[str, Any]) -> Any:
        self._depth += 1
        if self._depth > _DEEPEST_CALL:
            raise NotModelledError("helpers call each other too deeply")
        reader = ExpressionReader(
            self.builder, function, self.call, function.file == self._kernel.file
        )
        reader.variables = _bound(reader, function.node, by_position, by_name)
        returned = _Body(self, reader).read(function.node.body)
        self._depth -= 1
        return None if returned is None else returned.value

    def count_a_statement(self) -> None:
        self._statements_left -= 1
        if self._statements_left < 0:
            raise NotModelledError(f"the kernel unrolls to over {_MOST_STATEMENTS:,} statements")


def _bound(
    reader: ExpressionReader, node: ast.FunctionDef, by_position: list[Any], by_name: dict[str, Any]
) -> dict[str, Any]:
    names = [parameter.arg for parameter in node.args.args]
    found = dict(zip(names, by_position, strict=False)) | by_name
    for name, default in zip(names[::-1], node.args.defaults[::-1], strict=False):
        if name not in found:
            found[name] = reader.value(default)
    if len(by_position) > len(names) or set(found) != set(names):
        raise NotModelledError(f"{node.name} does not get the arguments that it takes")
    return found


class _Body:
    def __init__(self, owner: FunctionReader, reader: ExpressionReader) -> None:
        self._owner, self._reader, self._builder = owner, reader, owner.builder

    def read(self, statements: Sequence[ast.stmt]) -> _Returned | None:
        for position, statement in enumerate(statements):
            self._owner.count_a_statement()
            self._reader.reach(statement)
            if isinstance(statement, ast.Return):
                return _Returned(statement.value and self._reader.value(statement.value))
            if isinstance(statement, ast.If) and _can_return(statement):
                return self._branch(statement, statements[position + 1 :])
            self._statement(statement)
        return None

    def _statement(self, statement: ast.stmt) -> None:
        reader = self._reader
        match statement:
            case ast.Assign([target], value):
                self._assign(target, reader.value(value))
            case ast.AnnAssign(ast.Name(name), annotation, value) if value is not None:
                result = reader.value(value)
                reader.variables[name] = result if is_constexpr(annotation) else self._typed(result)
            case ast.AugAssign(ast.Name(name) as target, kind, value):
                old = reader.value(ast.Name(name))
                self._assign(target, reader.operation(statement, kind, old, reader.value(value)))
            case ast.Expr(value):
                reader.value(value)
            case ast.If():
                self._branch(statement, [])
            case ast.For(ast.Name(name), ast.Call() as call, _, []) if not _can_return(statement):
                self._loop(name, call, statement.body)
            case ast.While(test, body, []) if not _can_return(statement):
                self._repeat(body, partial(self._while, test))
            case ast.Pass() | ast.Assert():  # which Triton checks only when debugging
                pass
            case _:
                raise NotModelledError(f"a `{ast.unparse(statement).split()[0]}` statement")

    def _typed(self, value: Any) -> Any:
        """Assigning a constant makes a tensor of it."""
        if isinstance(value, tuple):
            return tuple(map(self._typed, value))
        return as_tensor(self._builder, value) if is_number(value) else value

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._reader.variables[name] = self._typed(value)
            case ast.Tuple(targets) | ast.List(targets) if isinstance(value, tuple):
                for each, part in zip(targets, value, strict=True):
                    self._assign(each, part)
            case _:
                raise NotModelledError(f"`{ast.unparse(target)}` is assigned")

    def _branch(self, statement: ast.If, rest: Sequence[ast.stmt]) -> _Returned | None:
        """If an arm may return, each goes on with the rest of the body."""
        reader, builder = self._reader, self._builder
        arms = [*statement.body, *rest], [*statement.orelse, *rest]
        if not isinstance(condition := reader.value(statement.test), Tensor):
            return self.read(arms[0] if reader.is_true(condition) else arms[1])
        test, line = reader.branch_test(condition), builder.line
        if (known := fold(test.expr)) is TRUE or known is FALSE:
            return self.read(arms[0] if known is TRUE else arms[1])
        before, bodies, results, afters = reader.variables, [], [], []
        for arm in arms:
            reader.variables = dict(before)
            with builder.block(test.expr) as body:
                results.append(self.read(arm))
            bodies.append(tuple(body))
            afters.append(reader.variables)
        if any(bodies):
            builder.emit(If(test.expr, bodies[0], bodies[1], line))
        if _can_return(statement):
            values = (self._typed(result and result.value) for result in results)
            return _Returned(either(builder, test, *values))
        reader.variables = {
            name: either(builder, test, value, afters[1][name])
            for name, value in afters[0].items()
            if name in afters[1]
        }
        return None

    def _loop(self, target: str, call: ast.Call, body: list[ast.stmt]) -> None:
        reader = self._reader
        iterator, (ends, named) = reader.value(call.func), reader.arguments(call)
        kind = iterator.name if isinstance(iterator, Builtin) else ""
        ends += [named[name] for name in ("arg1", "arg2") if name in named]
        bounds = [*([0, *ends] if len(ends) == 1 else ends[:3]), named.get("step", 1)][:3]
        if kind not in ("range", "tl.range", "tl.static_range") or len(bounds) < 3:
            raise NotModelledError(f"a loop runs over {ast.unparse(call.func)}")
        if kind == "tl.static_range":
            for reader.variables[target] in range(*(pinned(self._builder, x) for x in bounds)):
                self.read(body)
            return
        self._repeat(body, partial(read_loop, self._builder, target, bounds), target)

    def _while(self, test: ast.expr, carried: Variables, read_body: ReadBody) -> Variables:
        reader, before = self._reader, self._reader.variables

        def read_test(values: Variables) -> Integer:
            reader.variables = {**before, **values}
            return reader.branch_test(as_tensor(self._builder, reader.value(test)))

        return read_while(self._builder, read_test, carried, read_body)

    def _repeat(
        self,
        body: list[ast.stmt],
        read: Callable[[Variables, ReadBody], Variables],
        target: str = "",
    ) -> None:
        reader, before = self._reader, self._reader.variables
        names = (x for statement in body for x in ast.walk(statement) if isinstance(x, ast.Name))
        assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)} - {target}

        def read_body(values: Variables) -> Variables:
            reader.variables = {**before, **values}
            self.read(body)
            return reader.variables

        carried = {name: self._typed(value) for name, value in before.items() if name in assigned}
        after = read(carried, read_body)
        reader.variables = {name: x for name, x in before.items() if name != target} | dict(after)


def _can_return(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in ast.walk(statement))


def is_constexpr(annotation: ast.expr | None) -> bool:
    return annotation is not None and "constexpr" in ast.unparse(annotation)

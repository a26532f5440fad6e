"""The statements of one TVMScript function."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from idxverify.expr import (
    ONE,
    TRUE,
    ZERO,
    Expr,
    Op,
    ceildiv,
    conjunction,
    defined,
    fold,
    fold_top,
    var,
    variables,
)
from idxverify.expr.parse import PlacedError
from idxverify.expr.walk import reads_memory
from idxverify.formats.tvm.buffers import DECLARATIONS, Buffers, arguments
from idxverify.formats.tvm.expressions import (
    SCALAR_TYPE,
    Names,
    ValueReader,
    intrinsic,
    refuse,
)
from idxverify.ir import (
    PARALLEL_AXES,
    Body,
    Compute,
    Evaluate,
    For,
    If,
    Load,
    Statement,
    Store,
    Value,
    stores_in,
    values,
)
from idxverify.ir.program import Launch, Program, assumed, shape_facts
from idxverify.ir.rewriting import expressions, nested

_LOOPS = {
    "range": "serial",
    "serial": "serial",
    "unroll": "unroll",
    "parallel": "parallel",
    "vectorized": "parallel",
    "thread_binding": "parallel",
}
_AXES = {f"axis.{kind}" for kind in ("spatial", "S", "reduce", "R", "scan", "opaque")}
# They describe the code around them, and do nothing.
_ANNOTATIONS = {"func_attr", "func_name", "reads", "writes", "block_attr", "sblock_attr"}
_PLAIN_ATTRIBUTES = {"compute_scope", "reduce_scope", "storage_alignment", "volatile_scope"}


class FunctionReader:
    def __init__(self, outer: Mapping[str, Expr | str]) -> None:
        self._names = Names()
        self._names.bound.update(outer)
        self._outer = outer
        self._values = ValueReader(self._names)
        self._buffers = Buffers(self._names, self._values)
        self._loops: list[str] = []
        self._lets: set[str] = set()
        self._first_step: list[Expr] = []  # for the block being read: that its reduction starts

    def read(self, node: ast.FunctionDef) -> Program:
        places = (n for n in ast.walk(node) if isinstance(n, ast.Subscript))
        self._names.written = {ast.unparse(n.value) for n in places if isinstance(n.ctx, ast.Store)}
        with self._scope():
            self._buffers.read_signature(node)
            body = self._statements(node.body)
        buffers = self._buffers
        written = {store.buffer for store in stores_in(body)}
        for buffer, place in self._names.index_reads.items():
            if buffer in written or buffer in buffers.scratch:
                refuse(place, f"is not supported as an index: the function writes {buffer.name}")
        shapes = [n for buffer in (*buffers.parameters, *buffers.scratch) for n in buffer.shape]
        names = variables(*shapes, *expressions(body), *self._names.facts)
        sizes = tuple(name for name in names if name not in self._loops)
        extents = [n for buffer in buffers.parameters for n in buffer.shape]
        for name in (name for name in variables(*extents) if name in self._loops):
            raise PlacedError(f"{name} names both a size and a loop. Rename one.", node)
        return Program(
            name=node.name,
            parameters=tuple(buffers.parameters),
            scratch=tuple(buffers.scratch),
            sizes=sizes,
            launches=(Launch(node.name, body),),
            requirements=assumed([*shape_facts(extents), *self._names.facts]),
            requires=tuple(self._names.requires),
        )

    @contextmanager
    def _scope(self) -> Iterator[None]:
        lets, self._names.bound = set(self._lets), self._names.bound.new_child()
        yield
        self._lets, self._names.bound = lets, self._names.bound.parents

    def _statements(self, nodes: Sequence[ast.stmt]) -> Body:
        found: list[Statement] = []
        for k, node in enumerate(nodes):
            call = node.value if isinstance(node, ast.Assign | ast.Expr) else None
            if isinstance(call, ast.Call) and intrinsic(call) == "launch_thread":
                target = node.targets[0] if isinstance(node, ast.Assign) else None
                return (*found, *self._launch(call, target, nodes[k + 1 :]))
            found += (replace(s, line=s.line or node.lineno) for s in self._statement(node))
        return tuple(found)

    def _nested(self, nodes: Sequence[ast.stmt]) -> Body:
        with self._scope():
            return self._statements(nodes)

    def _statement(self, node: ast.stmt) -> Sequence[Statement]:
        match node:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                return ()
            case ast.Expr(value=call) if intrinsic(call) in _ANNOTATIONS:
                return ()
            case ast.Expr(value=ast.Call(args=[ast.Constant()]) as call) if intrinsic(call) in (
                "evaluate",
                "tvm_storage_sync",
            ):
                return ()
            case ast.Expr(value=ast.Call() as call) if _is_plain_attribute(call):
                return ()
            case ast.Expr(value=ast.Call(args=[given]) as call) if intrinsic(call) == "assume":
                fact = self._values.condition(given)
                if len(self._names.bound.maps) > 2 or reads_memory(fact):
                    refuse(call, "is supported only on sizes, outside every loop and block")
                self._names.facts.append(fact)
                return ()
            case ast.For(iter=ast.Call() as call, orelse=[]):
                return self._for(node, call)
            case ast.If():
                test = self._values.condition(node.test)
                return (If(test, self._nested(node.body), self._nested(node.orelse)),)
            case ast.With(items=[ast.withitem(context_expr=ast.Call() as call) as item]):
                if intrinsic(call) in ("block", "sblock"):
                    return self._block(node.body)
                if _is_plain_attribute(call):
                    return self._nested(node.body)
                if intrinsic(call) == "allocate" and isinstance(item.optional_vars, ast.Name):
                    with self._scope():
                        allocation = self._buffers.declare(item.optional_vars.id, call)
                        return (*allocation, *self._statements(node.body))
                if intrinsic(call) == "init":
                    return (If(conjunction(self._first_step), self._nested(node.body)),)
                if intrinsic(call) == "launch_thread":
                    return self._launch(call, item.optional_vars, node.body)
            case ast.AugAssign(target=ast.Subscript() as place):
                value = ast.copy_location(ast.BinOp(place, node.op, node.value), node)
                return self._assign(place, value)
            case ast.Assign(targets=[target], value=value):
                return self._assign(target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                cast = ast.copy_location(ast.Call(node.annotation, [value], []), node)
                typed = SCALAR_TYPE.fullmatch(intrinsic(node.annotation))
                return self._assign(target, cast if typed else value)
        return refuse(node)

    def _assign(self, target: ast.expr, value: ast.expr) -> Sequence[Statement]:
        kind = intrinsic(value) if isinstance(value, ast.Call) else ""
        if isinstance(target, ast.Subscript):
            buffer, index = self._values.place(target)
            return (Store(buffer, index, _stored(self._values.value(value), buffer.dtype)),)
        if isinstance(value, ast.Call) and kind == "axis.remap":
            return self._remap(target, value)
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            sizes = all(isinstance(part, ast.Call) and not part.args for part in value.elts)
            if not sizes or len(target.elts) != len(value.elts):
                refuse(target, "is supported only to declare sizes")
            return [
                s for pair in zip(target.elts, value.elts, strict=True) for s in self._assign(*pair)
            ]
        if not isinstance(target, ast.Name):
            refuse(target, "is not supported on the left of =")
        if not isinstance(value, ast.Call):
            return self._let(target, value)
        if kind in DECLARATIONS:
            return self._buffers.declare(target.id, value)
        if kind in _AXES:
            return self._axis(target, value)
        if kind == "env_thread" and len(value.args) == 1:
            self._names.bound[target.id] = self._buffers.text(value.args[0])
        elif kind in ("var", "SizeVar") or (SCALAR_TYPE.fullmatch(kind) and not value.args):
            if target.id in self._loops:
                refuse(target, "names a loop, so it cannot be declared as a size")
            from_outside = target.id in self._outer and target.id in self._buffers.sizes
            if target.id in self._buffers.scalars or from_outside:
                refuse(target, "is declared twice, and TVM takes that for two sizes. Rename one")
            named = [self._buffers.text(arg) for arg in value.args[:1]] if kind == "var" else []
            self._buffers.declare_scalar(target.id, (*named, kind.replace("SizeVar", "int64"))[0])
        else:
            return self._let(target, value)
        return ()

    def _let(self, target: ast.Name, node: ast.expr) -> Sequence[Statement]:
        local = any(target.id in names for names in self._names.bound.maps[:-1])
        if target.id in self._lets or local:
            refuse(target, "is assigned twice, which is not supported")
        self._lets.add(target.id)
        if (expr := self._values.integer(node)) is not None:
            return self._bind(target.id, expr, node)
        # Data is read here, and may be overwritten before it is used.
        value = self._values.value(node)
        scalar = self._buffers.temporary(target.id, value.dtype)
        self._names.bound[target.id] = Load(scalar, ())
        return (Store(scalar, (), value),)

    def _bind(self, name: str, expr: Expr, node: ast.expr) -> Sequence[Statement]:
        copies = self._names.copies
        self._names.copies = copies | {name} if self._values.is_copy(node) else copies - {name}
        self._names.bound[name] = expr
        self._names.wrapping |= {name} if self._values.wraps(node) else set()
        harmless = defined(expr) is TRUE and not reads_memory(expr)
        return () if harmless else (Evaluate(expr),)

    def _block(self, nodes: Sequence[ast.stmt]) -> Body:
        """T.where guards the whole block, wherever it stands in it."""
        guards = {
            node: node.value.args[0]
            for node in nodes
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
            if intrinsic(node.value) == "where" and len(node.value.args) == 1
        }
        guard = conjunction(map(self._values.condition, guards.values()))
        outer, self._first_step = self._first_step, []
        body = self._nested([node for node in nodes if node not in guards])
        self._first_step = outer
        return body if guard is TRUE else (If(guard, body, line=next(iter(guards)).lineno),)

    def _axis(self, target: ast.Name, call: ast.Call) -> Sequence[Statement]:
        given = arguments(call, "dom", "binding", "dtype")
        if "binding" not in given or "dom" not in given:
            refuse(call, "needs a range and a value")
        value, span = self._values.index(given["binding"]), given["dom"]
        if intrinsic(call) in ("axis.reduce", "axis.R"):
            self._first_step.append(value == self._start_of(span))
        return self._bind(target.id, value, given["binding"])

    def _start_of(self, span: ast.expr) -> Expr:
        """Of an axis's range: an extent, a pair of ends, or a Range."""
        match span:
            case ast.Tuple([start, _]) | ast.List([start, _]):
                return self._values.index(start)
            case ast.Call(_, [start, _], []) if "Range" in ast.unparse(span.func):
                return self._values.index(start)
        self._values.index(span)  # refuses any other form
        return ZERO

    def _remap(self, target: ast.expr, call: ast.Call) -> Sequence[Statement]:
        given, names = arguments(call, "kinds", "bindings", "dtype"), _names(target)
        loops = given.get("bindings")
        if not isinstance(loops, ast.List | ast.Tuple) or "kinds" not in given:
            refuse(call, "needs the kinds and a list of loops")
        kinds = self._buffers.text(given["kinds"])
        indices = list(map(self._values.index, loops.elts))
        if not len(kinds) == len(indices) == len(names):
            refuse(call, f"needs a kind and a loop for each of {len(names)} axes")
        for name, kind, index in zip(names, kinds, indices, strict=True):
            self._names.bound[name] = index
            self._names.copies.discard(name)
            if kind == "R":
                self._first_step += [var(n) == 0 for n in variables(index) if n in self._loops][-1:]
        return ()

    def _for(self, node: ast.For, call: ast.Call) -> Body:
        kind, names = intrinsic(call), _names(node.target)
        if kind == "grid" and not call.keywords:
            ranges = [(ZERO, self._values.index(extent), ONE) for extent in call.args]
            binding = "serial"
        elif kind in _LOOPS:
            third = "thread" if kind == "thread_binding" else "step"
            given = arguments(call, "start", "stop", third, "step", "annotations")
            if kind == "thread_binding" and "thread" not in given and "stop" in given:
                given["thread"] = given.pop("stop")
            ranges = [self._range(call, given)]
            binding = self._buffers.text(given["thread"]) if "thread" in given else _LOOPS[kind]
        else:
            refuse(call, "is not supported as a loop")
        if len(names) != len(ranges):
            refuse(node, f"has {len(names)} variables for {len(ranges)} loops")
        return self._loop_nest(names, ranges, binding, node.body, call)

    def _range(self, call: ast.Call, given: dict[str, ast.expr]) -> tuple[Expr, Expr, Expr]:
        ends = [self._values.index(given[key]) for key in ("start", "stop") if key in given]
        step = self._values.index(given["step"]) if "step" in given else ONE
        if not ends or step.op is not Op.CONST or step.value < 1:
            refuse(call, "needs an end, and a step that is a positive constant")
        start = ends[0] if len(ends) == 2 else ZERO
        return start, fold(ceildiv(ends[-1] - start, step)), step

    def _launch(self, call: ast.Call, target: ast.expr | None, body: Sequence[ast.stmt]) -> Body:
        if len(call.args) != 2:
            refuse(call, "needs a thread and an extent")
        thread, extent = self._buffers.text(call.args[0]), self._values.index(call.args[1])
        target = call.args[0] if target is None else target
        name = target.id if isinstance(target, ast.Name) else "thread"
        return self._loop_nest([name], [(ZERO, extent, ONE)], thread, body, call)

    def _loop_nest(
        self,
        names: Sequence[str],
        ranges: Sequence[tuple[Expr, Expr, Expr]],
        binding: str,
        nodes: Sequence[ast.stmt],
        place: ast.Call,
    ) -> Body:
        loops = []
        with self._scope():
            for name, (start, extent, step) in zip(names, ranges, strict=True):
                # Loops that are bound to one thread axis have one index between them.
                if isinstance(thread := self._names.bound.get(f"#{binding}"), Expr):
                    if extent is not self._names.bound[f"#{binding} extent"]:
                        refuse(place, f"has another extent than the {binding} around it")
                    self._names.bound[name] = fold_top(start + fold_top(thread * step))
                    continue
                known = (e for scope in self._names.bound.maps for e in scope.values())
                taken = {
                    *variables(*(e for e in known if isinstance(e, Expr))),
                    *self._buffers.sizes,
                }
                own = name
                while own in taken:
                    own += "_"
                self._loops.append(own)
                self._names.bound[name] = fold_top(start + fold_top(var(own) * step))
                self._names.bound[f"#{own}"] = var(own)  # it stays taken, even if shadowed
                if binding in PARALLEL_AXES:
                    self._names.bound.update(
                        {f"#{binding}": var(own), f"#{binding} extent": extent}
                    )
                loops.append(For(own, extent, (), binding))
            body = self._statements(nodes)
        return nested(loops, body)


def _is_plain_attribute(call: ast.Call) -> bool:
    """A hint to the compiler. The others bind a thread or a buffer, and so change the meaning."""
    match call.args:
        case [_, ast.Constant(str(key)), _] if intrinsic(call) == "attr":
            return key.startswith("pragma_") or key in _PLAIN_ATTRIBUTES
    return False


def _stored(value: Value, dtype: object) -> Value:
    """A store converts, so data of another type is no copy."""
    leaves = [v for v in values(value) if isinstance(v, Load)]
    return (
        value if all(v.dtype == dtype for v in leaves) else Compute("astype", (value,), value.dtype)
    )


def _names(target: ast.expr) -> list[str]:
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    return [
        part.id if isinstance(part, ast.Name) else refuse(part, "is not a name") for part in parts
    ]

"""A program as CUDA source. It prints the IR as it stands, and decides nothing."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from cuda_backend import scalars
from cuda_backend.indices import IndexPrinter, division_constants
from cuda_backend.prelude import prelude_for
from cuda_backend.scalars import C_TYPES
from cuda_backend.text import Text
from idxverify import limits
from idxverify.expr import (
    ONE,
    TRUE,
    ZERO,
    Evaluator,
    Expr,
    Op,
    Point,
    evaluate,
    fold,
    mentions,
    substitute,
    var,
)
from idxverify.ir import (
    BLOCK_AXES,
    PARALLEL_AXES,
    THREAD_AXES,
    Allocate,
    Barrier,
    Buffer,
    Combine,
    Compute,
    Constant,
    For,
    Gather,
    If,
    IndexValue,
    Load,
    Lookup,
    Program,
    Statement,
    Store,
    Value,
    parallel_extents,
    values,
)
from idxverify.ir.calls import Layout
from idxverify.ir.footprint import join_of
from idxverify.ir.nodes import expressions_of, lookups_in, varying_lookups

_INDEX_TYPES = {"int32": ("int", "unsigned"), "int64": ("long long", "unsigned long long")}


@dataclass(frozen=True, eq=False)
class Entry:
    """One __global__ function. It takes the pointers of all global buffers, then `scalars`."""

    name: str
    program: Program
    extents: tuple[Expr, ...]  # of the grid and of the block
    divisors: tuple[Expr, ...]
    used_sizes: tuple[str, ...]

    def dimensions(self, sizes: Point) -> list[int]:
        return Evaluator(*self.extents)(sizes)

    def scalars(
        self, layouts: Sequence[Layout], sizes: Point, index_errors: int = 0
    ) -> list[tuple[str, int]]:
        """Each one's NumPy type and value, in the order of the parameters."""
        program, index = self.program, self.program.index_type
        inputs = zip(program.inputs, layouts, strict=True)
        strided = (layout for buffer, layout in inputs if buffer.strided)
        found = [("int64", stride) for layout in strided for stride in layout.strides]
        found += [(index, sizes[name]) for name in self.used_sizes]
        for divisor in self.divisors:
            # Where it is not positive, the checker has shown that no thread reaches the division.
            value = max(evaluate(divisor, sizes) or 1, 1)
            multiplier, shift = division_constants(value, int(index.removeprefix("int")))
            found += [(f"u{index}", multiplier), ("int32", shift)]
        return [*found, ("uint64", index_errors)] if program.gathers else found


@dataclass(frozen=True, eq=False)
class Source:
    text: str
    entries: tuple[Entry, ...]


def emit(program: Program) -> Source:
    functions = [_Function(program, kernel, body) for kernel, body in program.launches]
    code = "\n\n".join(function.code for function in functions)
    signed, unsigned = _INDEX_TYPES[program.index_type]
    types = f"typedef {signed} Index;\ntypedef {unsigned} UIndex;"
    text = "\n\n".join([types, *prelude_for(code), code]) + "\n"
    return Source(text, tuple(function.entry for function in functions))


class _Function:
    def __init__(self, program: Program, name: str, body: Sequence[Statement]) -> None:
        self._program, self._text = program, Text()
        self._index = IndexPrinter(program, self._text)
        self._grid = parallel_extents(body)
        extents = tuple(self._grid.get(axis, ONE) for axis in (*BLOCK_AXES, *THREAD_AXES))
        self._block = extents[3:]
        self._statements(body)
        sizes = tuple(size for size in program.sizes if self._text.has_identifier(var(size)))
        self.entry = Entry(name, program, extents, tuple(self._index.divisors), sizes)
        threads = fold(extents[3] * extents[4] * extents[5])
        bounds = threads.value if threads.op is Op.CONST else limits.THREADS
        parameters = ",\n    ".join(self._parameters(sizes))
        head = (
            f'extern "C" __global__ void __launch_bounds__({bounds}) {name}(\n    {parameters}) {{'
        )
        self.code = "\n".join([head, *self._text.lines, "}"])

    def _parameters(self, sizes: Sequence[str]) -> Iterator[str]:
        program = self._program
        for buffer in (*program.inputs, *program.outputs, *program.scratch):
            const = "const " if buffer in program.inputs else ""
            yield f"{const}{C_TYPES[buffer.dtype.name]}* __restrict__ {self._pointer(buffer)}"
        for buffer in (buffer for buffer in program.inputs if buffer.strided):
            for axis in range(len(buffer.shape)):
                yield f"long long {self._stride(buffer, axis)}"
        yield from (f"Index {self._index(var(size))}" for size in sizes)
        for number in range(len(self._index.divisors)):
            yield from (f"UIndex multiplier{number}", f"int shift{number}")
        if program.gathers:
            yield "int* index_errors"

    def _pointer(self, buffer: Buffer) -> str:
        return self._text.identifier(buffer, buffer.name)

    def _stride(self, buffer: Buffer, axis: int) -> str:
        return self._text.identifier((buffer, axis), f"{buffer.name}_stride{axis}")

    def _statements(self, body: Sequence[Statement]) -> None:
        text = self._text
        for statement in body:
            match statement:
                case For(binding="vectorize"):
                    for store in statement.body:
                        assert isinstance(store, Store)
                        with self._scope_of(store):
                            self._vector_store(store, statement)
                case For() if statement.binding in PARALLEL_AXES:
                    with text.block("") if len(body) > 1 else nullcontext():
                        text.line(
                            f"const Index {self._index(var(statement.name))} = {statement.binding};"
                        )
                        self._statements(statement.body)
                case For():
                    with self._loop(statement):
                        self._statements(statement.body)
                case If():
                    with text.block(f"if ({self._index(statement.condition)})"):
                        self._statements(statement.then)
                    if statement.otherwise:
                        with text.block("else"):
                            self._statements(statement.otherwise)
                case Store():
                    with self._scope_of(statement):
                        self._assign(statement, self._value(statement.value))
                case Allocate():
                    self._allocate(statement)
                case Barrier():
                    text.line("__syncthreads();")
                case Combine():
                    self._combine(statement)

    def _scope_of(self, store: Store) -> AbstractContextManager[None]:
        """Another store can give a lookup the same name."""
        return self._text.block("") if lookups_in(store.value) else nullcontext()

    def _assign(self, store: Store, value: str) -> None:
        place, dtype = self._element(store), store.buffer.dtype
        if store.accumulate and store.buffer.memory == "global":
            self._text.line(f"atomicAdd(&{place}, {value});")
            return
        if store.accumulate:
            value = scalars.operation(store.accumulate, [place, value], dtype, dtype)
        self._text.line(f"{place} = {value};")

    def _allocate(self, allocation: Allocate) -> None:
        buffer, fill = allocation.buffer, allocation.fill
        place = "alignas(16) __shared__ " if buffer.memory == "shared" else ""
        array = f"{C_TYPES[buffer.dtype.name]} {self._pointer(buffer)}[{buffer.index_extents[0]}]"
        self._text.line(f"{place}{array};")
        if fill is not None:
            self._for_each_slot(buffer, scalars.literal(fill.value, fill.dtype))

    def _for_each_slot(self, buffer: Buffer, value: str) -> None:
        self._text.line(f"for (auto& slot : {self._pointer(buffer)}) slot = {value};")

    def _combine(self, combine: Combine) -> None:
        join = join_of(combine, self._grid)
        across = (str(axis in combine.axes).lower() for axis in THREAD_AXES)
        template = ", ".join(
            [combine.function.capitalize(), str(join.width), str(join.parts), *across]
        )
        block = ", ".join(f"(int)({self._index(extent)})" for extent in self._block)
        self._for_each_slot(combine.buffer, f"combine<{template}>(slot, {block})")

    @contextmanager
    def _loop(self, loop: For) -> Iterator[None]:
        name, extent = self._index(var(loop.name)), self._index(loop.extent)
        if loop.binding != "serial":
            self._text.line("#pragma unroll")
        with self._text.block(f"for (Index {name} = 0; {name} < {extent}; ++{name})"):
            yield

    def _vector_store(self, store: Store, lanes: For) -> None:
        """Every load is issued before any is used, so that their latencies overlap."""
        text, lane = self._text, self._index(var(lanes.name))

        def vector_type(access: Load | Store) -> str:
            return f"Vector<{C_TYPES[access.buffer.dtype.name]}, {lanes.extent}>"

        def address(access: Load | Store, const: str = "") -> str:
            first = self._index(fold(substitute(access.index[0], {lanes.name: ZERO})))
            return f"({const}{vector_type(access)}*)&{self._pointer(access.buffer)}[{first}]"

        # What depends on an index that differs from lane to lane is left to the last loop.
        varying = varying_lookups(store.value, lanes.name)
        done: set[Value] = set()
        for lookup in (x for x in lookups_in(store.value) if x.name not in varying):
            self._value(lookup)
            done.update(values(lookup))
        loads = {
            value: text.temporary()
            for value in values(store.value)
            if isinstance(value, Load)
            and value not in done
            and not any(mentions(expr, varying) for expr in expressions_of(value))
        }
        for load, name in loads.items():
            vector = vector_type(load)
            if not load.wide:
                text.line(f"{vector} {name} = {{}};")
            elif load.guard is TRUE:
                text.line(f"const {vector} {name} = *{address(load, 'const ')};")
            else:
                # A branch round the load itself would unpack the lanes, and so wait, inside it.
                text.line(f"const {vector}* {name}_at = (const {vector}*)zero_bytes;")
                with self._guarded(load):
                    text.line(f"{name}_at = {address(load, 'const ')};")
                text.line(f"const {vector} {name} = *{name}_at;")
        if gathered := [load for load in loads if not load.wide]:
            with self._loop(lanes):
                for load in gathered:
                    with self._guarded(load):
                        text.line(f"{loads[load]}.lane[{lane}] = {self._element(load)};")
        in_lanes = {load: f"{name}.lane[{lane}]" for load, name in loads.items()}
        if store.buffer.memory == "registers":
            with self._loop(lanes):
                text.variables.update(in_lanes.items())
                self._assign(store, self._value(store.value))
            return
        if isinstance(store.value, Load):
            text.line(f"*{address(store)} = {loads[store.value]};")
            return
        text.line(f"{vector_type(store)} {(result := text.temporary())};")
        with self._loop(lanes):
            text.variables.update(in_lanes.items())
            text.line(f"{result}.lane[{lane}] = {self._value(store.value)};")
        text.line(f"*{address(store)} = {result};")

    @contextmanager
    def _guarded(self, load: Load) -> Iterator[None]:
        if load.guard is TRUE:
            yield
        else:
            with self._text.block(f"if ({self._index(load.guard, named=True)})"):
                yield

    def _element(self, access: Load | Store) -> str:
        buffer, index = access.buffer, list(map(self._index, access.index))
        if buffer.strided:
            index = [f"({at}) * {self._stride(buffer, axis)}" for axis, at in enumerate(index)]
        return f"{self._pointer(buffer)}[{' + '.join(index) or 0}]"

    def _value(self, root: Value) -> str:
        text = self._text
        for value in (value for value in values(root) if value not in text.variables):
            c_type = C_TYPES[value.dtype.name]
            match value:
                case Constant():
                    text.declare(value, c_type, scalars.literal(value.value, value.dtype))
                case IndexValue():
                    text.declare(
                        value, c_type, scalars.converted(self._index(value.expr), value.dtype)
                    )
                case Load():
                    name = text.variables[value] = text.temporary()
                    text.line(f"{c_type} {name} = 0;")
                    with self._guarded(value):
                        text.line(f"{name} = {self._element(value)};")
                case Lookup():
                    index, name = text.variables[value.value], self._index(var(value.name))
                    bounds = f"{self._index(value.extent)}, {self._index(value.guard)}"
                    text.line(
                        f"const Index {name} = checked_index({index}, {bounds}, index_errors);"
                    )
                    text.variables[value] = name
                case Gather():
                    text.variables[value] = text.variables[value.element]
                case Compute():
                    operands = [text.variables[operand] for operand in value.operands]
                    source = value.operands[-1].dtype
                    text.declare(
                        value,
                        c_type,
                        scalars.operation(value.function, operands, source, value.dtype),
                    )
        return text.variables[root]

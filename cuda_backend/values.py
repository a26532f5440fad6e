"""Elements of buffers, and the values computed from them, as CUDA text."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cuda_backend import scalars
from cuda_backend.indices import IndexPrinter
from cuda_backend.scalars import C_TYPES
from cuda_backend.text import Text
from idxverify.expr import TRUE, var
from idxverify.ir import (
    Buffer,
    Compute,
    Constant,
    For,
    Gather,
    IndexValue,
    Load,
    Lookup,
    Store,
    Value,
    values,
)


class ValuePrinter:
    def __init__(self, text: Text, index: IndexPrinter, packed: Collection[Buffer]) -> None:
        self.text, self.index, self.packed = text, index, packed
        self.staged: set[Buffer] = set()  # those that a pipeline fills

    def pointer(self, buffer: Buffer) -> str:
        return self.text.identifier(buffer, buffer.name)

    def stride(self, buffer: Buffer, axis: int) -> str:
        return self.text.identifier((buffer, axis), f"{buffer.name}_stride{axis}")

    def element(self, access: Load | Store) -> str:
        buffer, index = access.buffer, list(map(self.index, access.index))
        if buffer.strided:
            index = [f"({at})" for at in index]
            for axis in range(len(index) - 1 if buffer.pitched else len(index)):
                index[axis] += f" * {self.stride(buffer, axis)}"
        return f"{self.pointer(buffer)}[{' + '.join(index) or 0}]"

    @contextmanager
    def guarded(self, load: Load) -> Iterator[None]:
        if load.guard is TRUE:
            yield
        else:
            with self.text.block(f"if ({self.index(load.guard, named=True)})"):
                yield

    @contextmanager
    def loop(self, loop: For) -> Iterator[None]:
        name, extent = self.index(var(loop.name)), self.index(loop.extent)
        if loop.binding != "serial":
            self.text.line("#pragma unroll")
        with self.text.block(f"for (Index {name} = 0; {name} < {extent}; ++{name})"):
            yield

    def copied_ahead(self, store: Store) -> Load | None:
        """What it copies, if that can go to shared memory while the thread runs on."""
        load, is_staged = store.value, store.buffer in self.staged
        return load if is_staged and isinstance(load, Load) and load.guard is TRUE else None

    def store(self, store: Store) -> None:
        if (source := self.copied_ahead(store)) is not None:
            self.text.line(f"copy_async(&{self.element(store)}, &{self.element(source)});")
            return
        value = self.value(store.value)
        place, dtype = self.element(store), store.buffer.dtype
        if store.accumulate and store.buffer.memory == "global":
            self.text.line(f"atomicAdd(&{place}, {value});")
            return
        if store.accumulate:
            value = scalars.operation(store.accumulate, [place, value], dtype, dtype)
        if store.buffer in self.packed:
            slot = self.index(store.index[0])
            self.text.line(f"{self.pointer(store.buffer)}.set({slot}, {value});")
        else:
            self.text.line(f"{place} = {value};")

    def value(self, root: Value) -> str:
        text = self.text
        for value in (value for value in values(root) if value not in text.variables):
            c_type = C_TYPES[value.dtype.name]
            match value:
                case Constant():
                    text.declare(value, c_type, scalars.literal(value.value, value.dtype))
                case IndexValue():
                    text.declare(
                        value, c_type, scalars.converted(self.index(value.expr), value.dtype)
                    )
                case Load():
                    self._load(value)
                case Lookup():
                    index, name = text.variables[value.value], self.index(var(value.name))
                    bounds = f"{self.index(value.extent)}, {self.index(value.guard)}"
                    text.line(
                        f"const Index {name} = checked_index({index}, {bounds}, any_outside);"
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

    def _load(self, load: Load) -> None:
        text, c_type = self.text, C_TYPES[load.dtype.name]
        if load.guard is TRUE:
            text.declare(load, c_type, self.element(load))
            return
        name = text.variables[load] = text.temporary()
        text.line(f"{c_type} {name} = 0;")
        with self.guarded(load):
            text.line(f"{name} = {self.element(load)};")

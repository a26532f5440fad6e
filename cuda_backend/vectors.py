"""A store in a vector loop as CUDA text. Its loads go out before any is used, and so overlap."""

from collections.abc import Callable
from functools import partial

from cuda_backend.packing import is_whole_words, loads_words
from cuda_backend.scalars import C_TYPES
from cuda_backend.values import ValuePrinter
from idxverify.expr import TRUE, ZERO, Expr, Op, fold, mentions, postorder, substitute, var
from idxverify.ir import For, Load, Store, Value, values
from idxverify.ir.nodes import Picks, expressions_of, lookups_in, varying_lookups


class VectorPrinter:
    def __init__(self, printer: ValuePrinter, lanes: For) -> None:
        self._printer, self._text, self._lanes = printer, printer.text, lanes
        self._lane = printer.index(var(lanes.name))

    def store(self, store: Store) -> None:
        printer, text = self._printer, self._text
        if (source := printer.copied_ahead(store)) is not None and source.wide:
            text.line(f"copy_async({self._address(store)}, {self._address(source)});")
            return
        if (copy := self._copy_of_words(store)) is not None:
            text.line(copy)
            return
        loads = self._loads(store.value)
        in_lanes = {load: f"{name}.lane[{self._lane}]" for load, name in loads.items()}
        if store.buffer.memory == "registers":
            with printer.loop(self._lanes):
                text.variables.update(in_lanes.items())
                printer.store(store)
            return
        if isinstance(store.value, Load):
            text.line(f"*{self._address(store)} = {loads[store.value]};")
            return
        text.line(f"{self._type(store)} {(result := text.temporary())};")
        with printer.loop(self._lanes):
            text.variables.update(in_lanes.items())
            text.line(f"{result}.lane[{self._lane}] = {printer.value(store.value)};")
        text.line(f"*{self._address(store)} = {result};")

    def _copy_of_words(self, store: Store) -> str | None:
        """Into packed registers or out of them, if the lanes need no unpacking on the way."""
        printer, source = self._printer, store.value
        if not isinstance(source, Load):
            return None
        if store.buffer in printer.packed and loads_words(store, self._lanes):
            registers = printer.pointer(store.buffer)
            return f"{registers}.load({self._first_slot(store)}, {self._address(source)});"
        is_wide = store.buffer.memory != "registers" and source.guard is TRUE
        if source.buffer in printer.packed and is_wide and is_whole_words(source, self._lanes):
            registers = printer.pointer(source.buffer)
            return f"{registers}.store({self._first_slot(source)}, {self._address(store)});"
        return None

    def _loads(self, root: Value) -> dict[Load, str]:
        """A vector for each, but for those at an index that is looked up lane by lane."""
        printer, text = self._printer, self._text
        varying = varying_lookups(root, self._lanes.name)
        done: set[Value] = set()
        for lookup in (x for x in lookups_in(root) if x.name not in varying):
            printer.value(lookup)
            done.update(values(lookup))
        loads = {
            value: text.temporary()
            for value in values(root)
            if isinstance(value, Load)
            and value not in done
            and not any(mentions(expr, varying) for expr in expressions_of(value))
        }
        for load, name in loads.items():
            self._declare(load, name)
        if gathered := [load for load in loads if not load.reads_vectors]:
            with printer.loop(self._lanes):
                for load in gathered:
                    with printer.guarded(load):
                        text.line(f"{loads[load]}.lane[{self._lane}] = {printer.element(load)};")
        return loads

    def _declare(self, load: Load, name: str) -> None:
        if load.picks is not None and mentions(load.guard, [self._lanes.name]):
            self._pick_where_wanted(load, load.picks, name)
        elif load.picks is not None:
            self._pick(load, load.picks, name)
        elif load.wide:
            self._read(load, self._type(load), name, partial(self._address, load))
        else:
            self._text.line(f"{self._type(load)} {name} = {{}};")

    def _read(self, load: Load, vector: str, name: str, address: Callable[[], str]) -> None:
        text = self._text
        if load.guard is TRUE:
            text.line(f"const {vector} {name} = *{address()};")
            return
        # A branch round the load itself would unpack the lanes, and so wait, inside it.
        text.line(f"const {vector}* {name}_at = (const {vector}*)zero_bytes;")
        with self._printer.guarded(load):
            text.line(f"{name}_at = {address()};")
        text.line(f"const {vector} {name} = *{name}_at;")

    def _pick(self, load: Load, picks: Picks, name: str) -> None:
        c_type, (width, places) = C_TYPES[load.dtype.name], picks
        vector = f"Words<{c_type}, {width}>"

        def address(number: int) -> str:
            first = self._printer.element(self._first_lane(load))
            return f"(const {vector}*)(&{first} + {number * width - places[0]})"

        names = {number: self._text.temporary() for number in sorted({x // width for x in places})}
        for number, whole in names.items():
            self._read(load, vector, whole, partial(address, number))
        lanes = ", ".join(f"{names[place // width]}[{place % width}]" for place in places)
        self._text.line(f"const {self._type(load)} {name} = {{{{{lanes}}}}};")

    def _pick_where_wanted(self, load: Load, picks: Picks, name: str) -> None:
        """An index is safe to compute only in a lane whose guard holds, so such a lane gives it."""
        printer, text, (width, places) = self._printer, self._text, picks
        numbers = sorted({x // width for x in places})
        packed = (numbers.index(x // width) * width + x % width for x in places)
        count, place = len(numbers), f"{name}_places[{self._lane}]"
        text.line(f"const int {name}_places[] = {{{', '.join(map(str, packed))}}};")
        text.line(f"Picked<{C_TYPES[load.dtype.name]}, {width}, {count}> {name}_from;")
        self._declare_shared_quotients(load.guard)
        text.line(f"bool {name}_is_read = false;")
        with printer.loop(self._lanes):
            text.line(f"{name}_is_read |= {printer.index(load.guard)};")
        with text.block(f"if ({name}_is_read)"):
            self._declare_shared_quotients(load.index[0])
            with printer.loop(self._lanes), printer.guarded(load):
                text.line(f"{name}_from.want({printer.index(load.index[0])}, {place});")
        text.line(f"{name}_from.read({printer.pointer(load.buffer)});")
        text.line(f"{self._type(load)} {name} = {{}};")
        with printer.loop(self._lanes), printer.guarded(load):
            text.line(f"{name}.lane[{self._lane}] = {name}_from[{place}];")

    def _declare_shared_quotients(self, index: Expr) -> None:
        """Under each lane's own guard, NVRTC would compute them again."""
        for node in postorder(index):
            if node.op in (Op.UDIV, Op.UMOD) and not mentions(node, [self._lanes.name]):
                self._printer.index(node, named=True)

    def _type(self, access: Load | Store) -> str:
        return f"Vector<{C_TYPES[access.buffer.dtype.name]}, {self._lanes.extent}>"

    def _first_lane(self, access: Load | Store) -> Load:
        index = (fold(substitute(part, {self._lanes.name: ZERO})) for part in access.index)
        return Load(access.buffer, tuple(index))

    def _first_slot(self, access: Load | Store) -> str:
        return self._printer.index(self._first_lane(access).index[0])

    def _address(self, access: Load | Store) -> str:
        const = "const " if isinstance(access, Load) else ""
        return f"({const}{self._type(access)}*)&{self._printer.element(self._first_lane(access))}"

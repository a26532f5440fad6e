"""What is known of the memory behind each of a launcher's tensors, as PyTorch's operations pass."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from idxverify.expr import const
from idxverify.formats.triton.builder import Contents
from idxverify.launches.symbols import Symbols

_ATEN = torch.ops.aten
# Each element of their result is one of their operand's.
_COPIES = (_ATEN.clone.default, _ATEN._to_copy.default, _ATEN.max.default, _ATEN.min.default)


@dataclass(eq=False)
class Memory:
    """What is behind a tensor and its views."""

    storage: Any  # kept, so that its address is not used again
    name: str = ""  # if the user gave it
    contents: Contents | None = None  # while it has the user's integers
    dtype: Any = None  # of those integers
    is_empty: bool = False  # as allocated, and no operation of PyTorch's has written it
    is_returned: bool = False  # whole
    was_launched: bool = False  # whether that has changed it is known only later

    def known_as(self, dtype: Any) -> Contents | None:
        """What PyTorch finds in it now."""
        return self.contents if self.dtype == dtype and not self.was_launched else None


class Memories(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, symbols: Symbols) -> None:
        super().__init__()
        self._symbols, self._by_address = symbols, dict[int, Memory]()
        self.foreign_operator = ""  # one that is not PyTorch's own, and so may launch anything

    @property
    def names(self) -> set[str]:
        return {memory.name for memory in self._by_address.values()}

    def of(self, tensor: Any) -> Memory:
        storage = tensor.untyped_storage()
        return self._by_address.setdefault(storage._cdata, Memory(storage))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace not in ("aten", "prim", "prims"):
            self.foreign_operator = str(func)
        if func is _ATEN.expand.default and (view := _expanded(*args[:2])) is not None:
            return view
        if func is _ATEN.equal.default:
            return self._either()
        if func is _ATEN._local_scalar_dense.default and not args[0].is_floating_point():
            return self._item(args[0])
        result = func(*args, **kwargs or {})
        if "empty" in func.__name__ and isinstance(result, torch.Tensor):
            self.of(result).is_empty = True
        elif func in _COPIES and self._keeps_its_values(args[0], result.dtype):
            copy = self.of(result)
            copy.contents, copy.dtype = self.of(args[0]).contents, result.dtype
        parameters = func._schema.arguments
        given = dict(zip((x.name for x in parameters), args, strict=False)) | (kwargs or {})
        written = [given.get(x.name) for x in parameters if x.alias_info and x.alias_info.is_write]
        if torch.Tag.inplace_view not in func.tags:
            for tensor in (x for x in tree_leaves(written) if isinstance(x, torch.Tensor)):
                self.of(tensor).is_empty, self.of(tensor).contents = False, None
        return result

    def _either(self) -> bool:
        return bool(self._symbols.from_data(const(0), const(2)) == 1)

    def _item(self, tensor: Any) -> Any:
        """It may be anything that the tensor can hold."""
        if tensor.dtype == torch.bool:
            return self._either()
        limits = torch.iinfo(tensor.dtype)
        low, stop = self.of(tensor).known_as(tensor.dtype) or Contents()
        if low is None or stop is None:
            low, stop = const(limits.min), const(limits.max + 1)
        return self._symbols.from_data(low, stop)

    def _keeps_its_values(self, source: Any, dtype: Any) -> bool:
        if (contents := self.of(source).known_as(source.dtype)) is None:
            return False
        low, stop = contents
        if dtype == source.dtype:
            return True
        if low is None or stop is None or dtype.is_floating_point or dtype == torch.bool:
            return False
        limits, sizes = torch.iinfo(dtype), self._symbols.case.scope
        return sizes.holds(low >= limits.min) and sizes.holds(stop <= limits.max + 1)


def _expanded(tensor: Any, shape: Any) -> Any:
    """With the strides that a real tensor gets. Symbolic ones differ along an axis of 1."""
    sizes, strides, new_axes = list(shape), [0] * len(shape), len(shape) - tensor.ndim
    for axis in reversed(range(len(shape)) if tensor.ndim else ()):
        is_new = axis < new_axes
        size = 1 if is_new else tensor.shape[axis - new_axes]
        stride = sizes[axis + 1] * strides[axis + 1] if is_new else tensor.stride(axis - new_axes)
        if sizes[axis] == size or (sizes[axis] == -1 and not is_new):
            sizes[axis], strides[axis] = size, stride
        elif size != 1:
            return None  # for PyTorch to refuse
    return (
        tensor.as_strided(sizes, strides) if new_axes >= 0 and all(n >= 0 for n in sizes) else None
    )

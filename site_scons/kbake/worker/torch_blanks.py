"""Spares a recorded PyTorch program the arithmetic on tensors whose values mean nothing.

A *blank* tensor stands for the result of an operation that was not run. It reads as zeros and takes up no memory, and
whatever is computed from it is blank too.
"""

import mmap
import re
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.utils import _pytree as pytree

_SMALLEST_SPARED = 1 << 14  # elements; with fewer, the arithmetic is quicker than working out the result's shape
_UNRESERVED = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000
_TAKES_ONLY_THE_SHAPE = re.compile("_like|new_|fill|zero|resize|set_")


class Blanks:
    def __init__(self) -> None:
        self._storages: weakref.WeakSet[Any] = weakref.WeakSet()

    def like(self, model: Any) -> Any:
        """`model` is on the meta device."""
        size = model.untyped_storage().nbytes()
        if size < _SMALLEST_SPARED:
            storage = torch.zeros(size, dtype=torch.uint8, device="cpu").untyped_storage()
        else:
            storage = torch.frombuffer(mmap.mmap(-1, size, _UNRESERVED), dtype=torch.uint8).untyped_storage()
        self._storages.add(storage)
        empty = torch.empty(0, dtype=model.dtype, device="cpu")
        return empty.set_(storage, model.storage_offset(), model.shape, model.stride())

    def new(self, shape: Sequence[int], dtype: object, memory_format: object = torch.contiguous_format) -> Any:
        return self.like(torch.empty(tuple(shape), dtype=dtype, device="meta", memory_format=memory_format))

    def run(self, operator: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        """Runs one of ATen's operators, unless a large argument is blank."""
        tensors = [each for each in pytree.tree_leaves(arguments) if isinstance(each, torch.Tensor)]
        name, schema = operator.overloadpacket.__name__, operator._schema
        is_arithmetic = not (
            operator.is_view or torch.Tag.inplace_view in operator.tags or _TAKES_ONLY_THE_SHAPE.search(name)
        )
        if is_arithmetic and all(map(_is_plain, tensors)) and any(map(self._is_large_and_blank, tensors)):
            if name.endswith("_"):
                return arguments[0] if schema.returns else None
            if not schema.is_mutable:
                with suppress(Exception):  # the shape depends on the values, or the real run will say what is wrong
                    on_meta = pytree.tree_map_only(torch.Tensor, _on_meta, (arguments, dict(options)))
                    result = operator(*on_meta[0], **(on_meta[1] | ({"device": "meta"} if "device" in options else {})))
                    return pytree.tree_map_only(torch.Tensor, self.like, result)
        return operator(*arguments, **options)

    def _is_large_and_blank(self, tensor: Any) -> bool:
        return tensor.numel() >= _SMALLEST_SPARED and tensor.untyped_storage() in self._storages


def _is_plain(tensor: Any) -> bool:
    return tensor.layout == torch.strided and not tensor.is_meta and not tensor.is_nested


def _on_meta(tensor: Any) -> Any:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")

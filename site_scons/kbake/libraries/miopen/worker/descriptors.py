"""The handles and descriptors that every call of MIOpen's C interface takes."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from kbake.libraries.miopen.problem import DATA_TYPES, LARGEST_NUMBER, VECTOR_LAYOUTS, Tensor

BUFFER = ctypes.c_void_p(1 << 20)
"""No memory is touched, so every buffer can have this address."""


class Descriptors:
    def __init__(self, miopen: ctypes.CDLL, cleanup: ExitStack) -> None:
        self.miopen = miopen
        self._cleanup = cleanup

    @contextmanager
    def handle(self) -> Iterator[ctypes.c_void_p]:
        """With a new one, MIOpen looks all its kernels up again."""
        if status := self.miopen.miopenCreate(ctypes.byref(handle := ctypes.c_void_p())):
            raise SystemExit(f"miopenCreate fails with status {status}")
        yield handle
        self.miopen.miopenDestroy(handle)

    def new(self, kind: str) -> ctypes.c_void_p:
        self.miopen[f"miopenCreate{kind}Descriptor"](ctypes.byref(descriptor := ctypes.c_void_p()))
        self._cleanup.callback(self.miopen[f"miopenDestroy{kind}Descriptor"], descriptor)
        return descriptor

    def tensor(self, tensor: Tensor) -> ctypes.c_void_p:
        miopen, descriptor, kind = self.miopen, self.new("Tensor"), DATA_TYPES[tensor.type]
        lengths, count = integers(tensor.lengths), len(tensor.lengths)
        if tensor.layout in VECTOR_LAYOUTS:
            layout = VECTOR_LAYOUTS[tensor.layout]
            miopen.miopenSetNdTensorDescriptorWithLayout(descriptor, kind, layout, lengths, count)
        elif max(strides := tensor.element_strides()) <= LARGEST_NUMBER:
            miopen.miopenSetTensorDescriptor(descriptor, kind, count, lengths, integers(strides))
        else:
            wide = ctypes.c_size_t * count
            miopen.miopenSetTensorDescriptorV2(descriptor, kind, count, wide(*tensor.lengths), wide(*strides))
        if tensor.cast:
            miopen.miopenSetTensorCastType(descriptor, DATA_TYPES[tensor.cast])
        return descriptor


def integers(values: Sequence[int]) -> "ctypes.Array[ctypes.c_int]":
    return (ctypes.c_int * len(values))(*values)

"""Notes the calls that a ROCm build of PyTorch would make to MIOpen, as its source decides them."""

import os
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch._prims_common import suggest_memory_format
from torch.utils._python_dispatch import TorchDispatchMode

from kbake.libraries.miopen.problem import (
    BACKWARD,
    BACKWARD_DATA,
    BACKWARD_WEIGHTS,
    FORWARD,
    INFERENCE,
    LARGEST_NUMBER,
    TRAINING,
    BatchNormProblem,
    ConvolutionProblem,
    Tensor,
)
from kbake.libraries.miopen.use import LAYOUT_VARIABLES
from kbake.libraries.miopen.worker.messages import LIBRARY_NOTE, UNCOVERED_NOTE, WHOLE_BATCHES_NOTE
from kbake.worker.program import Program
from kbake.worker.torch_blanks import Blanks

_TYPES = {torch.float32: "FP32", torch.float16: "FP16", torch.bfloat16: "BF16"}
_UNCOVERED = ("lstm", "gru", "rnn_tanh", "rnn_relu", "ctc_loss")
# PyTorch cuts a batch of over 2^31 elements into parts of at most so many.
_PART_ELEMENTS = {FORWARD: 256 << 20, BACKWARD_DATA: 128 << 20, BACKWARD_WEIGHTS: 512 << 20}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def follow_torch(program: Program) -> Sequence[Callable[[], object]]:
    """Gives what makes the modes for each thread."""
    if os.path.exists(own := os.path.join(os.path.dirname(torch.__file__), "lib/libMIOpen.so")):
        program.note(LIBRARY_NOTE, own)
    iterate = torch.utils.data.DataLoader.__iter__

    def iterate_and_note(loader: Any) -> object:
        if loader.drop_last:
            program.note(WHOLE_BATCHES_NOTE, True)
        return iterate(loader)

    torch.utils.data.DataLoader.__iter__ = iterate_and_note
    return partial(_Uncovered, program, Counter()), partial(_Operators, _Calls(program))


class _Uncovered(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, program: Program, counts: Counter[str]) -> None:
        self._program, self._counts = program, counts

    def __torch_function__(
        self, function: Any, types: object, arguments: Sequence[Any] = (), options: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if (name in _UNCOVERED and torch.backends.cudnn.enabled) or name.startswith("miopen_"):
            self._counts[name] += 1
            self._program.note(UNCOVERED_NOTE, (name, self._counts[name]))
        return function(*arguments, **options or {})


class _Operators(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, calls: "_Calls") -> None:
        super().__init__()
        self._calls = calls

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """PyTorch would otherwise import its compiler, which takes seconds."""
        return False

    def __torch_dispatch__(
        self, operator: Any, types: object, arguments: Sequence[Any] = (), options: Mapping[str, Any] | None = None
    ) -> Any:
        handler = getattr(self._calls, f"on_{operator.overloadpacket.__name__.lstrip('_')}", None)
        with torch._C.DisableTorchFunction():
            if handler and not options and not arguments[0].is_meta and arguments[0].numel():
                return handler(*arguments)
            if torch.is_inference_mode_enabled() and operator.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):
                with self:  # in that mode, an operator such as conv2d arrives whole
                    return operator._op_dk(torch.DispatchKey.CompositeImplicitAutograd, *arguments, **options or {})
            return self._calls.blanks.run(operator, arguments, options or {})


class _Calls:
    """Each method that starts with `on_` takes the place of ATen's operator of that name."""

    def __init__(self, program: Program) -> None:
        self.blanks = Blanks()
        self._program = program
        self._noted: set[object] = set()
        self._trained: weakref.WeakKeyDictionary[Any, Tensor] = weakref.WeakKeyDictionary()
        """The input of each batch norm that MIOpen has trained, by the storage of the mean that it has saved."""

    def on_convolution(self, x: Any, w: Any, bias: Any, *rest: Any) -> Any:
        geometry = rest[:6]
        y = torch.ops.aten.convolution(*(each if each is None else each.to("meta") for each in (x, w, bias)), *geometry)
        return self.blanks.new(y.shape, x.dtype, self._convolve(x, w, y, geometry, [FORWARD]))

    def on_convolution_backward(self, dy: Any, x: Any, w: Any, bias_shape: Any, *rest: Any) -> tuple[Any, ...]:
        *geometry, wanted = rest
        directions = [
            each for each, is_wanted in zip((BACKWARD_DATA, BACKWARD_WEIGHTS), wanted, strict=False) if is_wanted
        ]
        form = self._convolve(x, w, dy, geometry, directions)
        made = ((x.shape, x.dtype, form), (w.shape, w.dtype, form), (dy.shape[1:2], dy.dtype))
        return tuple(
            self.blanks.new(*each) if is_wanted else None for each, is_wanted in zip(made, wanted, strict=True)
        )

    def on_native_batch_norm(
        self, x: Any, scale: Any, bias: Any, mean: Any, variance: Any, trains: bool, *rest: object
    ) -> tuple[Any, ...]:
        form, kind = suggest_memory_format(x), x.dtype if x.dtype == torch.float64 else torch.float32
        saved = [self.blanks.new(x.shape[1:2], kind) for _ in range(2)]
        has_weights = scale is not None and bias is not None and scale.dtype == torch.float32
        has_layout = form == torch.contiguous_format or _is_set(LAYOUT_VARIABLES[1])
        if has_weights and has_layout and x.dtype in _TYPES and 3 <= x.dim() <= 5 and torch.backends.cudnn.enabled:
            described = _described(x.dtype, (*x.shape, 1)[: max(4, x.dim())], form)
            self._note(
                BatchNormProblem(
                    TRAINING if trains else INFERENCE, described, True, trains, trains and mean is not None
                )
            )
            if trains:
                self._trained[saved[0].untyped_storage()] = described
        return self.blanks.new(x.shape, x.dtype, form), *saved

    def on_native_batch_norm_backward(self, dy: Any, x: Any, scale: Any, *rest: Any) -> tuple[Any, ...]:
        saved_mean, wanted = rest[2], rest[-1]
        if saved_mean is not None and (described := self._trained.get(saved_mean.untyped_storage())):
            self._note(BatchNormProblem(BACKWARD, described))
        of_weights = (x.shape[1:2], x.dtype if scale is None else scale.dtype)
        made = ((x.shape, x.dtype, suggest_memory_format(x)), of_weights, of_weights)
        return tuple(
            self.blanks.new(*each) if is_wanted else None for each, is_wanted in zip(made, wanted, strict=True)
        )

    def _convolve(self, x: Any, w: Any, y: Any, geometry: Sequence[Any], directions: Sequence[str]) -> object:
        """Gives the memory format of the results."""
        strides, pads, dilations, is_transposed, _, groups = geometry
        cudnn, count = torch.backends.cudnn, w.dim() - 2
        is_miopens = x.dtype in _TYPES and cudnn.enabled and not (groups > 1 and max(dilations) > 1)
        is_last = _CHANNELS_LAST.get(w.dim()) in (suggest_memory_format(x), suggest_memory_format(w))
        form = (
            _CHANNELS_LAST[w.dim()]
            if is_last and is_miopens and _is_set(LAYOUT_VARIABLES[0])
            else torch.contiguous_format
        )
        if is_transposed:  # PyTorch asks for the opposite direction of the ordinary convolution
            x, y = y, x
            directions = [{FORWARD: BACKWARD_DATA, BACKWARD_DATA: FORWARD}.get(each, each) for each in directions]

        def in_2d(values: Sequence[int], height: int) -> tuple[int, ...]:
            """A 1D convolution becomes a 2D one. A single value stands for each dimension."""
            return (*[height] * (count == 1), *list(values) * (count // len(values)))

        def described(tensor: Any, first: int) -> Tensor:
            return _described(w.dtype, (first, tensor.shape[1], *in_2d(tensor.shape[2:], 1)), form)

        is_deterministic = cudnn.deterministic or torch.are_deterministic_algorithms_enabled()
        for direction in directions if is_miopens else ():
            for batch in _parts(x.shape[0], max(prod(x.shape[1:]), prod(y.shape[1:])), _PART_ELEMENTS[direction]):
                tensors = (described(x, batch), described(w, w.shape[0]), described(y, batch))
                sizes = (in_2d(pads, 0), in_2d(strides, 1), in_2d(dilations, 1))
                problem = ConvolutionProblem(direction, *tensors, *sizes, groups)
                self._note(problem._replace(is_deterministic=is_deterministic, is_searched=cudnn.benchmark))
        return form

    def _note(self, problem: ConvolutionProblem | BatchNormProblem) -> None:
        if problem not in self._noted:
            self._noted.add(problem)
            self._program.note(type(problem).__name__, problem)


def _parts(batch: int, image_elements: int, most_elements: int) -> Iterator[int]:
    """The sizes of the parts in which a batch is sent. An image that is too large by itself leaves it whole."""
    is_whole = batch * image_elements <= LARGEST_NUMBER or image_elements >= LARGEST_NUMBER
    size = batch if is_whole else max(1, most_elements // image_elements)
    return filter(None, (size, batch % size))


def _described(dtype: object, lengths: Sequence[int], form: object) -> Tensor:
    sizes = "DHW"[2 - len(lengths) :]
    return Tensor(_TYPES[dtype], f"NC{sizes}" if form == torch.contiguous_format else f"N{sizes}C", tuple(lengths))


def _is_set(variable: str) -> bool:
    return os.environ.get(variable) == "1"

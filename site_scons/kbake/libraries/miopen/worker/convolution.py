"""The calls of MIOpen's C interface that run one convolution."""

import ctypes
from collections.abc import Iterator, Sequence

from kbake.libraries.miopen.problem import BACKWARD_DATA, BACKWARD_WEIGHTS, FORWARD, ConvolutionProblem, Tensor
from kbake.libraries.miopen.worker.descriptors import BUFFER, Descriptors, integers

_WORDS = {FORWARD: "Forward", BACKWARD_DATA: "BackwardData", BACKWARD_WEIGHTS: "BackwardWeights"}
_IMMEDIATE_CALLS = ("GetSolution", "CompileSolution", "Immediate")
FUNCTIONS = (
    *(f"miopenFindConvolution{word}Algorithm" for word in _WORDS.values()),
    *(f"miopenConvolution{word}{call}" for word in _WORDS.values() for call in _IMMEDIATE_CALLS),
    *(
        "miopenCreate",
        "miopenGetConvolutionFindMode",
        "miopenSetTensorCastType",
        "miopenSetNdTensorDescriptorWithLayout",
    ),
)
"""A library that has these has the others that are called here."""

_MOST_SOLUTIONS = 256
_ALTERNATE_FP16_ATTRIBUTE, _DETERMINISTIC_ATTRIBUTE, _MATH_TYPE_ATTRIBUTE = 0, 1, 3
_FIND_MODE_FAST = 2
_WORKSPACE_BYTES = ctypes.c_size_t(1 << 40)


class _Solution(ctypes.Structure):
    _fields_ = (
        ("time", ctypes.c_float),
        ("workspace_bytes", ctypes.c_size_t),
        ("solver_id", ctypes.c_uint64),
        ("algorithm", ctypes.c_int),
    )


class Convolution:
    """A problem's descriptors. Each call has a new handle."""

    def __init__(self, descriptors: Descriptors, problem: ConvolutionProblem) -> None:
        self._miopen = miopen = descriptors.miopen
        self._problem = problem
        self._tensor, self._handle = descriptors.tensor, descriptors.handle
        self._word = _WORDS[problem.direction]
        x, w, y = map(self._tensor, (problem.x, problem.w, problem.y))
        self._y = y
        # The two tensors that are read, and the one that is written.
        self._tensors = {FORWARD: (x, w, y), BACKWARD_DATA: (y, w, x), BACKWARD_WEIGHTS: (y, x, w)}[problem.direction]
        self._conv = conv = descriptors.new("Convolution")
        geometry = map(integers, (problem.pads, problem.strides, problem.dilations))
        miopen.miopenInitConvolutionNdDescriptor(conv, len(problem.pads), *geometry, problem.is_transposed)
        miopen.miopenSetConvolutionGroupCount(conv, problem.groups)
        if problem.is_transposed:
            miopen.miopenSetTransposeConvNdOutputPadding(conv, len(problem.pads), integers(problem.output_pads))
        miopen.miopenSetConvolutionAttribute(conv, _DETERMINISTIC_ATTRIBUTE, problem.is_deterministic)
        if problem.math_type:
            miopen.miopenSetConvolutionAttribute(conv, _MATH_TYPE_ATTRIBUTE, problem.math_type)

    def switch_fp16_rounding(self) -> None:
        """gfx90a has a second way to compute FP16. By default it is off forward, and on in the other directions."""
        is_on = self._problem.direction == FORWARD
        self._miopen.miopenSetConvolutionAttribute(self._conv, _ALTERNATE_FP16_ATTRIBUTE, is_on)

    def find_again(self) -> None:
        """Finds as a program's next run does, which takes the best solver from the last result."""
        self._miopen.miopenGetConvolutionFindMode(self._conv, ctypes.byref(mode := ctypes.c_int()))
        self._miopen.miopenSetConvolutionFindMode(self._conv, _FIND_MODE_FAST)
        self.find()
        self._miopen.miopenSetConvolutionFindMode(self._conv, mode)

    def find(self, *, searches: bool = False) -> None:
        first, second, result = self._tensors
        tensors = (first, BUFFER, second, BUFFER, self._conv, result, BUFFER)
        results = (1, ctypes.byref(ctypes.c_int()), ctypes.create_string_buffer(256))
        with self._handle() as handle:
            call = self._miopen[f"miopenFindConvolution{self._word}Algorithm"]
            call(handle, *tensors, *results, BUFFER, _WORKSPACE_BYTES, searches)

    def offered_solvers(self) -> list[int]:
        """The solvers that immediate mode offers, from the find DB or from its estimates."""
        count, solutions = ctypes.c_size_t(), (_Solution * _MOST_SOLUTIONS)()
        first, second, result = self._immediate_tensors()
        with self._handle() as handle:
            call = self._miopen[f"miopenConvolution{self._word}GetSolution"]
            most = ctypes.c_size_t(_MOST_SOLUTIONS)
            call(handle, first, second, self._conv, result, most, ctypes.byref(count), solutions)
        return [each.solver_id for each in solutions[: count.value]]

    def prepare(self, solver_id: int) -> None:
        """Has the solver's kernels loaded ahead of a run, as Find also does once it knows the best solver.

        On this way MIOpen adds the defines of the data type twice, so it looks the same kernels up by other keys.
        """
        first, second, result = self._immediate_tensors()
        with self._handle() as handle:
            call = self._miopen[f"miopenConvolution{self._word}CompileSolution"]
            call(handle, first, second, self._conv, result, ctypes.c_uint64(solver_id))

    def run(self, solver_ids: Sequence[int], *, with_buffers: bool = True) -> Iterator[int]:
        """Runs each solver in immediate mode, and then yields it. With no buffers, MIOpen only logs its name."""
        first, second, result = self._immediate_tensors()
        buffer = BUFFER if with_buffers else None
        tensors = (first, buffer, second, buffer, self._conv, result, buffer)
        call = self._miopen[f"miopenConvolution{self._word}Immediate"]
        with self._handle() as handle:
            for solver_id in solver_ids:
                call(handle, *tensors, BUFFER, _WORKSPACE_BYTES, ctypes.c_uint64(solver_id))
                yield solver_id

    def run_bias(self) -> None:
        """Adds the bias in the forward direction, and sums its gradient along with that of the weights."""
        y = self._problem.y
        bias = self._tensor(Tensor(y.type, y.plain_layout, (1, y.lengths[1], *(1,) * len(self._problem.pads))))
        one, zero = (ctypes.byref(ctypes.c_float(value)) for value in (1, 0))
        with self._handle() as handle:
            if self._problem.direction == FORWARD:
                self._miopen.miopenConvolutionForwardBias(handle, one, bias, BUFFER, zero, self._y, BUFFER)
            else:
                self._miopen.miopenConvolutionBackwardBias(handle, one, self._y, BUFFER, zero, bias, BUFFER)

    def _immediate_tensors(self) -> tuple[ctypes.c_void_p, ...]:
        first, second, result = self._tensors
        return (second, first, result) if self._problem.direction == FORWARD else self._tensors

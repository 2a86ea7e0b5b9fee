"""The call of MIOpen's C interface that runs one batch norm."""

import ctypes

from kbake.libraries.miopen.problem import INFERENCE, TRAINING, BatchNormProblem, Tensor
from kbake.libraries.miopen.worker.descriptors import BUFFER, Descriptors


def run_batch_norm(descriptors: Descriptors, problem: BatchNormProblem) -> None:
    miopen, (_, channels, *sizes) = descriptors.miopen, problem.x.lengths
    lengths = (1, channels, *(1 if problem.is_spatial else size for size in sizes))
    x = (descriptors.tensor(problem.x), BUFFER)
    scale = (descriptors.tensor(Tensor("FP32", problem.x.plain_layout, lengths)), BUFFER, BUFFER)
    factors = (ctypes.byref(ctypes.c_float(1)), ctypes.byref(ctypes.c_float(0)))
    saved, running = ((BUFFER if is_given else None,) * 2 for is_given in (problem.saves, problem.runs))
    momentum, epsilon = ctypes.c_double(0.1), ctypes.c_double(1e-5)
    with descriptors.handle() as handle:
        start = (handle, problem.is_spatial, *factors)
        if problem.direction == TRAINING:
            miopen.miopenBatchNormalizationForwardTraining(*start, *x, *x, *scale, momentum, *running, epsilon, *saved)
        elif problem.direction == INFERENCE:
            miopen.miopenBatchNormalizationForwardInference(*start, *x, *x, *scale, BUFFER, BUFFER, epsilon)
        else:
            miopen.miopenBatchNormalizationBackward(*start, *factors, *x, *x, *x, *scale, BUFFER, epsilon, *saved)

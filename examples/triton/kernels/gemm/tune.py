"""For `kbake tune`: the GEMM's data, its right answer, and its kernel's arguments."""

import numpy

DTYPES = {"fp16": numpy.float16, "fp32": numpy.float32}
NO_SCRATCH = [numpy.uint64(0)] * 2


def inputs(problem):
    m, n, k, dtype = problem["m"], problem["n"], problem["k"], DTYPES[problem["dtype"]]
    random = numpy.random.default_rng(0)
    return {"a": random.standard_normal((m, k)).astype(dtype), "b": random.standard_normal((k, n)).astype(dtype)}


def reference(problem, inputs):
    product = inputs["a"].astype(numpy.float64) @ inputs["b"].astype(numpy.float64)
    return {"c": product.astype(DTYPES[problem["dtype"]])}


def arguments(problem, solution, kernel, buffers):
    return [*(buffers[name] for name in "abc"), *(numpy.int32(problem[name]) for name in "mnk"), *NO_SCRATCH]

"""For `kbake tune`: the GEMM's data, its right answer, and its kernels' arguments."""

import numpy

DTYPES = {"f16": numpy.float16, "f32": numpy.float32}


def inputs(problem):
    m, n, k, dtype = problem["m"], problem["n"], problem["k"], DTYPES[problem["dtype"]]
    random = numpy.random.default_rng(0)
    return {
        "a": random.standard_normal((m, k), numpy.float32).astype(dtype),
        "b": random.standard_normal((k, n), numpy.float32).astype(dtype),
    }


def reference(problem, inputs):
    product = inputs["a"].astype(numpy.float64) @ inputs["b"].astype(numpy.float64)
    return {"c": product.astype(DTYPES[problem["dtype"]])}


def arguments(problem, solution, kernel, buffers):
    m, n, k = (numpy.int32(problem[name]) for name in "mnk")
    splits = numpy.int32(solution.kernels[0].grid[1])  # split_k may be -1; the grid has the deduced count
    if kernel.entry == "reduce":
        return [buffers["workspace"], buffers["c"], m, n, splits]
    return [buffers["a"], buffers["b"], buffers["c"], buffers["workspace"], m, n, k, splits]

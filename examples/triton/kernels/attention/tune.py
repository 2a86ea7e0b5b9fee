"""For `kbake tune`: the attention's data, its right answer, and its kernel's arguments."""

import numpy

NO_SCRATCH = [numpy.uint64(0)] * 2


def inputs(problem):
    shape = (problem["heads"], problem["length"], problem["head_dim"])
    random = numpy.random.default_rng(0)
    return {name: random.standard_normal(shape).astype(numpy.float16) for name in "qkv"}


def reference(problem, inputs):
    q, k, v = (inputs[name].astype(numpy.float64) for name in "qkv")
    scores = q @ k.transpose(0, 2, 1) * problem["head_dim"] ** -0.5
    if problem["causal"]:
        scores = numpy.where(numpy.tri(problem["length"], dtype=bool), scores, -numpy.inf)
    shares = numpy.exp(scores - scores.max(2, keepdims=True))
    return {"out": (shares / shares.sum(2, keepdims=True) @ v).astype(numpy.float16)}


def arguments(problem, solution, kernel, buffers):
    scalars = [numpy.int32(problem["length"]), numpy.float32(problem["head_dim"] ** -0.5)]
    return [*(buffers[name] for name in ("q", "k", "v", "out")), *scalars, *NO_SCRATCH]

"""For `kbake tune`: the attention's data and its right answer."""

import numpy


def inputs(problem):
    shape = (problem["heads"], problem["length"], problem["head_dim"])
    random = numpy.random.default_rng(0)
    tensors = {name: random.standard_normal(shape).astype(numpy.float16) for name in "qkv"}
    return {**tensors, "scale": problem["head_dim"] ** -0.5}


def reference(problem, inputs):
    q, k, v = (inputs[name].astype(numpy.float64) for name in "qkv")
    scores = q @ k.transpose(0, 2, 1) * inputs["scale"]
    if problem["causal"]:
        scores = numpy.where(numpy.tri(problem["length"], dtype=bool), scores, -numpy.inf)
    shares = numpy.exp(scores - scores.max(2, keepdims=True))
    return {"out": (shares / shares.sum(2, keepdims=True) @ v).astype(numpy.float16)}

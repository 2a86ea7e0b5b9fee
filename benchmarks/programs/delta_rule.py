"""A forward and a backward step of the chunked delta rule in fla-core."""

import torch
from first_step import measure
from fla.ops.delta_rule import chunk_delta_rule

BATCH, LENGTH, HEADS, WIDTH = 2, 1024, 4, 64


def prepare():
    shapes = [(BATCH, LENGTH, HEADS, WIDTH)] * 3 + [(BATCH, LENGTH, HEADS)]
    inputs = [torch.rand(shape).bfloat16().cuda().requires_grad_() for shape in shapes]

    def step():
        output = chunk_delta_rule(*inputs, use_qk_l2norm_in_kernel=True)[0]
        return [output, *torch.autograd.grad(output.float().square().sum(), inputs)]

    return step


measure(prepare)

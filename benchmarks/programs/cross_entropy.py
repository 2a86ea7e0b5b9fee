"""A forward and a backward step of the linear cross-entropy in cut-cross-entropy."""

import torch
from cut_cross_entropy import linear_cross_entropy
from first_step import measure


def prepare():
    embeddings, classifier = (torch.randn(rows, 256).bfloat16().cuda().requires_grad_() for rows in (512, 4096))
    labels = torch.randint(4096, (512,)).cuda()

    def step():
        (loss := linear_cross_entropy(embeddings, classifier, labels)).backward()
        return [loss]

    return step


measure(prepare)

"""Fits a small model whose activation is written in Triton. It knows nothing of kbake."""

import torch
import triton
import triton.language as tl

CONFIGS = [triton.Config({"BLOCK": 256}, num_warps=2), triton.Config({"BLOCK": 1024}, num_warps=4)]


@triton.autotune(CONFIGS, key=["count"])
@triton.jit
def silu(x, y, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < count)
    tl.store(y + i, value * tl.sigmoid(value), i < count)


@triton.jit
def silu_gradient(x, dy, dx, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < count)
    sigmoid = tl.sigmoid(value)
    tl.store(dx + i, tl.load(dy + i, i < count) * sigmoid * (1 + value * (1 - sigmoid)), i < count)


class Silu(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        y, count = torch.empty_like(x), x.numel()
        silu[lambda config: (triton.cdiv(count, config["BLOCK"]),)](x, y, count)
        return y

    @staticmethod
    def backward(context, dy):
        (x,) = context.saved_tensors
        dx, count = torch.empty_like(x), x.numel()
        silu_gradient[triton.cdiv(count, 512),](x, dy.contiguous(), dx, count, BLOCK=512)
        return dx


def main():
    torch.manual_seed(0)
    first, second = torch.nn.Linear(32, 128).cuda(), torch.nn.Linear(128, 1).cuda()
    optimiser = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.05)
    x = torch.randn(256, 32).cuda()
    for step in range(3):
        optimiser.zero_grad()
        loss = (second(Silu.apply(first(x))) - x[:, :1]).square().mean()
        loss.backward()
        optimiser.step()
        print(f"step {step}: loss {loss.item():.6f}")


if __name__ == "__main__":
    main()

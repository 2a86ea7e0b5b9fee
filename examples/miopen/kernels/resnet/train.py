"""Trains ResNet-50 v1.5 on random images, for one step by default. It knows nothing of kbake."""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))
"""The width, the number of blocks and the stride of each stage."""
CLASSES = 1000


def normalised(channels_in, channels_out, size, stride=1):
    return [nn.Conv2d(channels_in, channels_out, size, stride, size // 2, bias=False), nn.BatchNorm2d(channels_out)]


class Bottleneck(nn.Module):
    def __init__(self, channels, width, stride):
        super().__init__()
        self.residual = nn.Sequential(
            *(*normalised(channels, width, 1), nn.ReLU(inplace=True)),
            *(*normalised(width, width, 3, stride), nn.ReLU(inplace=True)),
            *normalised(width, 4 * width, 1),
        )
        self.shortcut = nn.Sequential(*([] if channels == 4 * width else normalised(channels, 4 * width, 1, stride)))

    def forward(self, x):
        return torch.relu(self.residual(x) + self.shortcut(x))


def resnet50():
    layers, channels = [*normalised(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, stride in STAGES:
        layers += [Bottleneck(channels, width, stride), *(Bottleneck(4 * width, width, 1) for _ in range(blocks - 1))]
        channels = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--steps", type=int, default=1)
    arguments = parser.parse_args()
    count = arguments.batch * arguments.steps
    data = TensorDataset(torch.randn(count, 3, 224, 224), torch.randint(CLASSES, (count,)))
    model = resnet50().cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for images, labels in DataLoader(data, arguments.batch, drop_last=True):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(images.cuda()), labels.cuda())
        loss.backward()
        optimiser.step()
        print(f"loss {loss.item():.4f}")


if __name__ == "__main__":
    main()

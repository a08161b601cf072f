"""ResNet-18 without its classifier, with the parameter names that its published weights use."""

import hashlib
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from photo2strokes.common import storage
from photo2strokes.common.errors import InputError
from photo2strokes.model.drawing import read_tensors
from photo2strokes.model.pretrained import hub_weights, standardised

HUB_MODEL = "timm/resnet18.a1_in1k"


class ResidualBlock(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        projection = [nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)]
        self.downsample = nn.Sequential(*(projection if (before, stride) != (after, 1) else []))

    def forward(self, features: Tensor) -> Tensor:
        return F.relu(self.downsample(features) + self.bn2(self.conv2(F.relu(self.bn1(self.conv1(features))))))


class ResNet(nn.Module):
    """Takes grey or RGB images from 0 to 255, and returns the feature map of its last stage."""

    def __init__(self, stages: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.stages = [f"layer{number}" for number in range(1, stages + 1)]
        for index, name in enumerate(self.stages):
            width = 64 << index
            first = ResidualBlock(width // 2, width, 2) if index else ResidualBlock(width, width, 1)
            self.add_module(name, nn.Sequential(first, ResidualBlock(width, width, 1)))

    def forward(self, images: Tensor) -> Tensor:
        features = standardised(images).contiguous(memory_format=torch.channels_last)
        features = F.max_pool2d(F.relu(self.bn1(self.conv1(features))), 3, 2, 1)
        for name in self.stages:
            features = self.get_submodule(name)(features)
        return features


@dataclass(frozen=True)
class Backbone:
    """ResNet-18's pretrained ImageNet weights, from a local file or the Hugging Face hub."""

    url: str
    hash: str

    @classmethod
    def find(cls, file: str | None) -> Self:
        url = file or hub_weights(HUB_MODEL, "evaluate")
        backbone = cls(url, hashlib.sha256(storage.read(url)).hexdigest())
        backbone.network(4)
        return backbone

    def network(self, stages: int) -> ResNet:
        network, weights = ResNet(stages), read_tensors(self.url)
        try:
            network.load_state_dict({name: weights[name] for name in network.state_dict()})
        except (KeyError, RuntimeError) as error:
            raise InputError(f"{self.url}: not the weights of a ResNet-18") from error
        return network.eval()

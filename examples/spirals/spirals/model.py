from torch import nn

from spirals.data import CLASSES

WIDTH = 4


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(2, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, CLASSES))

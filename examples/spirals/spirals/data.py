import torch

CLASSES = 3


def points(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Points in the plane, and the number of the spiral on which each lies."""
    dice = torch.Generator().manual_seed(seed)
    spiral = torch.randint(CLASSES, (count,), generator=dice)
    radius = 0.1 + torch.rand(count, generator=dice)
    angle = 2 * torch.pi * spiral / CLASSES + 5 * radius + 0.2 * torch.randn(count, generator=dice)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), spiral

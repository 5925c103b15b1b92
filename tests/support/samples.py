"""Pieces of samples that several families share."""

import torch


def random_shape(rng, min_rank=0, min_size=0):
    """Mostly small dims, and sometimes one that is long enough for the vector loops."""
    shape = [rng.randint(min_size, 5) for _ in range(rng.randint(min_rank, 4))]
    if shape and rng.randint(0, 1):
        shape[rng.randrange(len(shape))] = rng.randint(1, 300)
    return shape


def small_shape(rng, min_rank=0):
    return rng.choices([1, 2, 3, 4, 5, 17], [3, 3, 3, 3, 3, 1], k=rng.randint(min_rank, 3))


def broadcastable_to(shape, rng):
    return [rng.choice([size, 1]) for size in shape[rng.randint(0, len(shape)) :]]


def another_dtype(dtype):
    """A dtype that promotes with `dtype` only by a conversion."""
    return torch.int16 if dtype.is_floating_point or dtype == torch.bool else torch.float32


def factors(x):
    """Values whose long products stay telling: they neither overflow nor collapse to 0."""
    if not x.is_floating_point():
        return x if x.dtype == torch.bool else x | 1
    position = torch.arange(x.numel()).view(x.shape)
    is_scaled = position % (x.numel() // 24 + 1) == 0
    magnitude = torch.where(is_scaled, 2 ** position.sin(), 1).to(x.dtype)
    return torch.where(x.isfinite() & (x != 0), x.sign() * magnitude, x)

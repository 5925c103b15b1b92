"""Seeded test tensors of any dtype, kind of values, layout and device."""

import random
from math import inf, nan

import torch

INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
DTYPES = (torch.bool, *INTEGERS, *FLOATS)
# For where only order or bits matter.
WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)


def limits(dtype):
    """The lowest and the highest value."""
    if dtype.is_floating_point:
        return -inf, inf
    if dtype == torch.bool:
        return False, True
    return torch.iinfo(dtype).min, torch.iinfo(dtype).max


# Kinds of values


def arbitrary_bits(shape, dtype, generator):
    """Every bit pattern: for floats that means subnormals, huge values and NaN payloads."""
    if dtype == torch.bool:
        return torch.rand(shape, generator=generator) < 0.5
    carrier = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[dtype.itemsize]
    bits = torch.empty(shape, dtype=torch.int64).random_(-(2**63), None, generator=generator)
    return bits.to(carrier).view(dtype)


def ordinary(shape, dtype, generator):
    """Any integer, or floats in [-1, 3): off centre, so that long sums do not cancel."""
    if not dtype.is_floating_point:
        return arbitrary_bits(shape, dtype, generator)
    return torch.empty(shape, dtype=torch.float64).uniform_(-1, 3, generator=generator).to(dtype)


def drawn_from(palette, shape, dtype, generator):
    choices = torch.randint(len(palette), shape, generator=generator)
    if isinstance(palette[0], float):
        return torch.tensor(palette, dtype=torch.float64).to(dtype).take(choices)
    wrapped = [(number + 2**63) % 2**64 - 2**63 for number in palette]
    return torch.tensor(wrapped).take(choices).to(dtype)


def special(shape, dtype, generator):
    """Ties everywhere, among zeros and NaNs of both signs, infinities and integer limits."""
    if dtype.is_floating_point:
        palette = [-1.0, -0.0, 0.0, 1.0] * 2 + [-inf, inf, nan, -nan]
    else:
        palette = [0, 1, 2, *limits(dtype)]
    return drawn_from(palette, shape, dtype, generator)


def sparse(shape, dtype, generator):
    """A few special values on a plain ground, so that one element decides a long reduction."""
    needles = special(shape, dtype, generator)
    ground = drawn_from([0, -1], (), dtype, generator)
    is_needle = torch.rand(shape, generator=generator) * needles.numel() ** 0.5 < 1
    wide = torch.int64 if dtype in WIDE_UNSIGNED else dtype  # Torch 2.11 has no `where` for them.
    return torch.where(is_needle, needles.to(wide), ground.to(wide)).to(dtype)


def gappy(share):
    """Ordinary floats, of which this share are NaN."""

    def values(shape, dtype, generator):
        is_gap = torch.rand(shape, generator=generator) < share
        return ordinary(shape, dtype, generator).masked_fill(is_gap, nan)

    return values


def any_true_bytes(x):
    """The same bools in the same layout, with true as any byte but 0."""
    if x.dtype != torch.bool:
        return x
    # A row of a transposed matrix spans far more than it holds, so only its elements are drawn.
    stored = x[tuple(slice(None if step else 1) for step in x.stride())].view(torch.uint8)
    palette = torch.tensor([255, 1, 2, 128, 4], dtype=torch.uint8, device=x.device)
    span = 1 + sum((size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True))
    noisy = stored.new_full([span if x.numel() else 0], 255)
    noisy.as_strided(stored.shape, x.stride()).copy_(
        stored * palette[torch.randint(len(palette), stored.shape)]
    )
    return noisy.view(torch.bool).as_strided(x.shape, x.stride())


VALUES = (ordinary, special, sparse)


# Layouts


def contiguous(x):
    return x


def transposed(x):
    backwards = tuple(reversed(range(x.ndim)))
    return x.permute(backwards).contiguous().permute(backwards)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.ndim > 1 else x


def sliced(x):
    """No dim has stride 1."""
    return _poison((*x.shape, 2), x.dtype)[..., 1].copy_(x)


def cropped(x):
    """Rows are dense, but unaligned and apart, so that no two dims merge."""
    inside = tuple(slice(1, None) for _ in x.shape)
    return _poison([size + 1 for size in x.shape], x.dtype)[inside].copy_(x)


def expanded_rows(x):
    return x[:1].expand_as(x) if x.ndim else x


def expanded_columns(x):
    return x[..., :1].expand_as(x) if x.ndim else x


LAYOUTS = (contiguous, transposed, channels_last, sliced, cropped, expanded_rows, expanded_columns)


def _poison(shape, dtype):
    """Filling for the gaps of a view, which spoils the result of a kernel that reads them."""
    return torch.full(shape, nan if dtype.is_floating_point else limits(dtype)[1], dtype=dtype)


def is_strided(x):
    return x.layout == torch.strided and not x.is_nested


def move(x, device):
    """`x.to(device)`, but keeping gaps, overlaps and the offset."""
    if x.device == torch.device(device):
        return x
    storage = x.as_strided([x.untyped_storage().nbytes() // x.itemsize], [1], 0)
    return storage.to(device).as_strided(x.shape, x.stride(), x.storage_offset())


class Maker:
    """A tensor factory: `make(2, 3)`.

    `values` and `layout` are functions from above, or tuples of them to choose from per tensor.
    """

    def __init__(
        self, dtype=torch.float32, device="cpu", values=ordinary, layout=contiguous, seed=0
    ):
        self.dtype, self.device, self.values, self.layout = dtype, device, values, layout
        self.generator = torch.Generator().manual_seed(seed)
        self.random = random.Random(seed)

    def __call__(self, *shape, dtype=None, values=None, domain=None):
        """`domain`, if given, maps the values to ones that suit the operator."""
        x = self.choose(values or self.values)(shape, dtype or self.dtype, self.generator)
        return self.place(domain(x) if domain else x)

    def place(self, x):
        """Gives a CPU tensor this factory's layout and device."""
        return move(self.choose(self.layout)(x), self.device)

    def choose(self, options):
        return self.random.choice(options) if isinstance(options, tuple) else options

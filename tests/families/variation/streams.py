"""The random bits that csrc/core/variation/streams.h gives each gene, from a Philox in NumPy."""

import math

import numpy as np
import torch

GENE_STREAM, RARE_STREAM = 0, 1
_LOW, _HALF = np.uint64(2**32 - 1), np.uint64(32)


def philox(counter, key, rounds=7):
    """Philox4x32 of Salmon et al. (2011). Each word is a uint64 array with 32 bits in use."""
    for _ in range(rounds):
        first, second = counter[0] * np.uint64(0xD2511F53), counter[2] * np.uint64(0xCD9E8D57)
        counter = [
            (second >> _HALF) ^ counter[1] ^ key[0],
            second & _LOW,
            (first >> _HALF) ^ counter[3] ^ key[1],
            first & _LOW,
        ]
        key = [(key[0] + np.uint64(0x9E3779B9)) & _LOW, (key[1] + np.uint64(0xBB67AE85)) & _LOW]
    return counter


def next_seed(generator=None, device="cpu"):
    """The seed that the next call would take. No generator moves on."""
    if generator is not None:
        return torch.randint(2**62, (), generator=generator.clone_state(), device=device).cpu()
    with torch.random.fork_rng(devices=[] if device == "cpu" else None):
        return torch.randint(2**62, (), device=device).cpu()


class Streams:
    """For sets in the shape `batch`, which need `length` words each. The last dim is a set's."""

    def __init__(self, seeds, batch, length):
        assert seeds.dtype == torch.int64
        assert seeds.shape == batch[: seeds.ndim]
        self.batch, self.length = batch, length
        per_seed = math.prod(batch[seeds.ndim :])
        keys = np.array(seeds.tolist(), np.int64).reshape(-1).view(np.uint64)
        self.seeds = keys.repeat(per_seed)[:, None]
        self.first_blocks = np.tile(np.arange(per_seed), len(keys))[:, None] * -(-length // 4)

    def _blocks(self, numbers, stream):
        numbers = numbers.astype(np.uint64)
        counter = [numbers & _LOW, numbers >> _HALF, np.uint64(stream), np.uint64(0)]
        return np.stack(philox(counter, [self.seeds & _LOW, self.seeds >> _HALF]), -1)

    def _as_tensor(self, words):
        return torch.from_numpy(words.astype(np.int64)).view(*self.batch, *words.shape[1:])

    def words(self, stream):
        blocks = self._blocks(self.first_blocks + np.arange(-(-self.length // 4)), stream)
        return self._as_tensor(blocks).flatten(-2)[..., : self.length]

    def rare_words(self, count):
        """Two for each of the first `count` genes or rows, in a further dim."""
        blocks = self._blocks(4 * self.first_blocks + np.arange(count), RARE_STREAM)
        return self._as_tensor(blocks[..., :2])


def fraction(words, dtype):
    """The middle of one of 2^31 parts of (0, 1), rounded as the kernels do: it meets thresholds."""
    return ((words >> 1).to(dtype) / 2**31 + 2**-32).clamp_max(1 - torch.finfo(dtype).eps / 2)


def partner(words):
    return words * (0x9E3779B9 - 2**32) % 2**32  # The product stays within int64.


def coin(words, bit=0):
    return (words >> bit) % 2 == 0


def below(pairs, limit):
    """floor(limit * bits / 2^64), of the low and the high word in the last dim."""
    assert limit < 2**31
    low, high = pairs.unbind(-1)
    return (high * limit + (low * limit >> 32)) >> 32

import torch


def only_possible_draw(low, high, size, dtype=None, device=None):
    tensors = [bound for bound in (low, high) if isinstance(bound, torch.Tensor)]
    default = tensors[0].dtype if tensors else torch.int64
    return torch.as_tensor(low).expand(size).to(dtype or default)


class Draws:
    """Stands for any result that `randint` may give."""

    def __init__(self, low, high, size, dtype=None, device=None, generator=None):
        tensors = [bound for bound in (low, high) if torch.is_tensor(bound)]
        promoted = torch.promote_types(tensors[0].dtype, tensors[-1].dtype) if tensors else None
        self.dtype = dtype or promoted or torch.int64
        self.low, self.high = (torch.as_tensor(x).long().expand(size) for x in (low, high))
        assert (self.low <= self.high).all() if tensors else low < high

    def nearest_to(self, result):
        if result.is_meta:
            return self.low.to(self.dtype)
        draws = result.long().where((self.low <= result) & (result < self.high), self.low)
        assert torch.equal(draws.to(self.dtype).long(), draws)
        return draws.to(self.dtype)


def private_randint(seeds, low, high, size, dtype):
    return Draws(low, high, [*seeds.shape, *size], dtype)

"""nearest and dominance_sum."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import normalize

import evox_ops

from ..peers import numpy_peer, torch_peer
from ..rows import Function, Inputs, Peer, Row, calling
from ..workloads import Workload

# Too few queries for a tree to pay, so `nearest` scans.
_SCANNED_QUERIES = 500


def _distances(k: int = 1, metric: str = "euclidean") -> Function:
    """The indices are left out of the comparison, since torch's rounding reorders near ties."""
    return lambda x, y: evox_ops.nearest(x, y, k, metric).distances


def _cdist_and_min(x: Tensor, y: Tensor) -> Tensor:
    wide = torch.promote_types(x.dtype, torch.float32)
    return torch.cdist(x.to(wide), y.to(wide)).min(-1, keepdim=True).values.to(x.dtype)


def _cdist_and_topk(x: Tensor, y: Tensor, k: int) -> Tensor:
    return torch.cdist(x, y).topk(k, largest=False).values


def _greatest_cosine(x: Tensor, y: Tensor) -> Tensor:
    return (normalize(x) @ normalize(y).T).max(-1, keepdim=True).values.clamp(max=1).acos()


def _scan(x: Tensor, y: Tensor) -> Tensor:
    return torch.cat([evox_ops.nearest(part, y).distances for part in x.split(_SCANNED_QUERIES)])


def _masked_sum(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    is_below = y[:, 0] <= x[:, :1]
    for column in range(1, x.shape[1]):
        is_below &= y[:, column] <= x[:, column, None]
    return torch.where(is_below, weight, 0).sum(-1)


def _kd_tree(target: float) -> Peer:
    return numpy_peer("scipy.spatial.KDTree", lambda tree, x, y: tree(y).query(x, [1])[0], target)


def _draw_uniform(queries: int, candidates: int, columns: int) -> Inputs:
    return torch.rand(queries, columns), torch.rand(candidates, columns)


def _draw_samples_and_front(samples: int, points: int, columns: int) -> Inputs:
    """As in an estimate of a hypervolume."""
    return torch.rand(samples, columns), normalize(torch.rand(points, columns)), torch.rand(points)


def _clustered(rows: int) -> Tensor:
    return torch.randint(2, (rows, 3)) + 1e-4 * torch.randn(rows, 3)


def _collinear(rows: int) -> Tensor:
    return torch.rand(rows, 1).sort(0).values * torch.arange(1, 4)


def _on_a_sphere(rows: int) -> Tensor:
    return normalize(torch.randn(rows, 3))


_Draw = Callable[[int], Tensor]
# How to draw so many queries, and so many candidates.
_AWKWARD: dict[str, tuple[_Draw, _Draw]] = {
    "clustered": (_clustered, _clustered),
    "collinear": (lambda rows: torch.rand(rows, 3), _collinear),
    "duplicated": (lambda rows: torch.rand(rows, 3), lambda rows: torch.ones(rows, 3)),
    "far away": (lambda rows: 1e6 * _on_a_sphere(rows), lambda rows: torch.rand(rows, 3)),
    "centre of a sphere": (lambda rows: 1e-4 * torch.randn(rows, 3), _on_a_sphere),
}


def _draw_awkward(kind: str) -> Inputs:
    return [draw(10_000) for draw in _AWKWARD[kind]]


def _draw_with_infinities() -> Inputs:
    """Queries and candidates of which 5% are infinite, and then the same without."""
    clean = _draw_uniform(150_000, 150_000, 3)
    return [*(x.masked_fill(torch.rand(len(x), 1) < 0.05, torch.inf) for x in clean), *clean]


def nearest_row(sizes: tuple[int, int, int], peers: list[Peer], k: int = 1) -> Row:
    name = "nearest {} in {}x{}".format(*sizes) + (f" k={k}" if k > 1 else "")
    return Row(name, partial(_draw_uniform, *sizes), calling(_distances(k)), peers, exact=False)


def cdist_peer(target: float) -> Peer:
    """Its result is not checked: its error exceeds the distance of close points."""
    return torch_peer("cdist + min", _cdist_and_min, target, same_result=False)


NEAREST = Workload(
    "nearest",
    (1000, 3),
    lambda sampler: (sampler.values(), sampler.values()),
    _distances(),
    "cdist + min",
    _cdist_and_min,
    same_result=False,
    dtypes=(torch.float64, torch.bfloat16),
    image_shape=None,
)
DOMINANCE = Workload(
    "dominance_sum",
    (1000, 3),
    lambda sampler: (sampler.values(), sampler.values(), torch.rand(sampler.shape[0])),
    evox_ops.dominance_sum,
    "mask + sum",
    _masked_sum,
    exact=False,
    image_shape=None,
)


def headline_rows() -> Iterator[Row]:
    yield nearest_row((4000, 2000, 3), [cdist_peer(15), _kd_tree(2)])
    for columns in (3, 8):
        yield nearest_row((100_000, 10_000, columns), [_kd_tree(2)])
    for columns, k in product((30, 128), (1, 10)):
        peer = torch_peer("cdist + topk", partial(_cdist_and_topk, k=k), 1)
        yield nearest_row((4000, 2000, columns), [peer], k)
    for columns in (3, 8):
        yield Row(
            f"nearest 4000 in 2000x{columns} by angle",
            partial(_draw_uniform, 4000, 2000, columns),
            calling(_distances(metric="angle")),
            [torch_peer("matmul + max", _greatest_cosine, 1, same_result=False)],
        )
    for kind in _AWKWARD:
        # Where no box rules anything out, the tree is built in vain.
        target = 0.8 if kind == "centre of a sphere" else 1
        yield Row(
            f"nearest 10000 in 10000x3 {kind}",
            partial(_draw_awkward, kind),
            calling(_distances()),
            [torch_peer("our scan", _scan, target)],
        )
    yield Row(
        "nearest 150000 in 150000x3 5% inf",
        _draw_with_infinities,
        calling(lambda x, y, *_: _distances()(x, y)),
        [torch_peer("ours, all finite", lambda *xs: _distances()(*xs[2:]), 0.7, same_result=False)],
    )
    for columns in (3, 8):
        yield Row(
            f"dominance_sum 10000 in 4000x{columns}",
            partial(_draw_samples_and_front, 10_000, 4000, columns),
            calling(DOMINANCE.ours),
            [DOMINANCE.torch_peer(10)],
            exact=False,
        )


def workloads() -> Iterator[Workload]:
    yield NEAREST
    yield DOMINANCE

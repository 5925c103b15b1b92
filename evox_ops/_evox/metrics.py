"""IGD, GD and hypervolume. All skip the rows of `objs` with a NaN, such as RVEA's vacant places.

Each library needs functions of its own, since `undo` finds ours by their identity.
"""

import torch
from torch import Tensor

from .._ops.reduce import nanmax
from .._ops.search import dominance_sum, nearest
from .checks import check_matrix


def igd(objs: Tensor, pf: Tensor, p: int = 1) -> Tensor:
    """The power mean of the distances from the true front's points to the nearest ones found."""
    check_matrix("igd", "objs", objs)
    check_matrix("igd", "pf", pf)
    mean: Tensor = (nearest(pf, objs).distances ** p).mean()
    return mean.pow(1 / p)


def gd(objs: Tensor, pf: Tensor) -> Tensor:
    """The norm of the points' distances to the true front, over their number."""
    check_matrix("gd", "objs", objs)
    check_matrix("gd", "pf", pf)
    is_present = ~objs.isnan().any(1)
    norm: Tensor = nearest(objs, pf).distances[:, 0].where(is_present, 0).norm()
    return norm / is_present.sum()


def hv(objs: Tensor, ref: Tensor, num_sample: int = 100000) -> Tensor:
    """A Monte Carlo estimate of the volume that the points dominate, up to `ref`."""
    return _sampled_volume(_margins(objs, ref).clamp(min=0), num_sample)


def hv_on_any_side(objs: Tensor, ref: Tensor, num_sample: int = 100000) -> Tensor:
    """`hv` before EvoX 1.4.1, which mirrors a cost that is beyond `ref`, and so suits maxima."""
    return _sampled_volume(_margins(objs, ref).abs(), num_sample)


def evomo_igd(objs: Tensor, pf: Tensor, p: int = 1) -> Tensor:
    return igd(objs, pf, p)


def evomo_gd(objs: Tensor, pf: Tensor) -> Tensor:
    return gd(objs, pf)


def evomo_hv(objs: Tensor, ref: Tensor, num_sample: int = 100000) -> Tensor:
    """As `hv`, but a point beyond `ref` does not widen the sampled box."""
    margins = _margins(objs, ref)
    return _sampled_volume(margins.where((margins >= 0).all(1, keepdim=True), 0), num_sample)


def _margins(objs: Tensor, ref: Tensor) -> Tensor:
    check_matrix("hv", "objs", objs)
    ref, objectives = torch.as_tensor(ref, device=objs.device), objs.shape[1]
    if ref.shape not in ((), (1,), (objectives,), (1, objectives)):
        raise ValueError(f"evox_ops.hv: ref has shape {list(ref.shape)}, expected [{objectives}]")
    margins = ref - objs
    return margins.to(torch.promote_types(margins.dtype, torch.float32))


def _sampled_volume(corners: Tensor, num_sample: int) -> Tensor:
    """Of the union of the boxes that reach from the origin to each row of `corners`."""
    if num_sample <= 0:
        raise ValueError(f"evox_ops.hv: num_sample is {num_sample}, expected a positive number")
    if corners.shape[0] == 0:
        return corners.new_zeros(())
    sides = nanmax(corners.where(~corners.isnan().any(1, keepdim=True), 0), 0).values
    unit_samples = torch.rand(num_sample, len(sides), dtype=sides.dtype, device=sides.device)
    hits = dominance_sum(unit_samples * -sides, -corners).count_nonzero()
    return hits * (sides.prod() / num_sample)

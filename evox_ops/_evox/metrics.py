"""IGD, GD and hypervolume. All skip the rows of `objs` with a NaN, such as RVEA's vacant places."""

import torch
from torch import Tensor

from .._ops.reduce import reduce
from .._ops.search import dominance_sum, nearest
from .checks import check_matrix
from .costs import as_real, real_dtype


def igd(objs: Tensor, pf: Tensor, p: int = 1) -> Tensor:
    """The power mean of the distances from the true front's points to the nearest ones found."""
    check_matrix("igd", "objs", objs)
    check_matrix("igd", "pf", pf)
    distances = nearest(as_real(pf), as_real(objs)).distances.flatten()
    # In units of the longest, the powers stay in range.
    longest = reduce(distances.detach(), "max")
    unit = longest.where(longest.isfinite() & (longest > 0), 1)
    return (distances / unit).pow(p).mean().pow(1 / p) * unit


def gd(objs: Tensor, pf: Tensor) -> Tensor:
    """The norm of the points' distances to the true front, over their number."""
    check_matrix("gd", "objs", objs)
    check_matrix("gd", "pf", pf)
    is_present = ~objs.isnan().any(1)
    norm: Tensor = nearest(as_real(objs), as_real(pf)).distances[:, 0].where(is_present, 0).norm()
    return norm / is_present.sum()


def hv(objs: Tensor, ref: Tensor, num_sample: int = 100000) -> Tensor:
    """A Monte Carlo estimate of the volume that the points dominate, up to `ref`."""
    margins = _margins(objs, ref)
    if num_sample <= 0:
        raise ValueError(f"evox_ops.hv: num_sample is {num_sample}, expected a positive number")
    if margins.shape[0] == 0:
        return margins.new_zeros(())
    # A row without volume must not widen the sampled box, or the samples would miss the others.
    corners = margins.where((margins > 0).all(1, keepdim=True), 0)
    sides = corners.amax(0)
    unit_samples = torch.rand(num_sample, len(sides), dtype=sides.dtype, device=sides.device)
    hits = dominance_sum(unit_samples * -sides, -corners).count_nonzero()
    return torch.where(sides.isinf().any(), torch.inf, hits * (sides.prod() / num_sample))


# Pickles of 0.2.0 hold the patched metrics under these names too.
evomo_gd, evomo_hv, evomo_igd, hv_on_any_side = gd, hv, igd, hv


def _margins(objs: Tensor, ref: Tensor) -> Tensor:
    check_matrix("hv", "objs", objs)
    if not isinstance(ref, Tensor):
        ref = torch.as_tensor(ref, dtype=real_dtype(objs.dtype))
    objectives = objs.shape[1]
    if ref.shape not in ((), (1,), (objectives,), (1, objectives)):
        raise ValueError(f"evox_ops.hv: ref has shape {list(ref.shape)}, expected [{objectives}]")
    dtype = real_dtype(torch.result_type(ref, objs))
    return ref.to(objs.device, dtype) - objs.to(dtype)

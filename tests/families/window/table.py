from typing import NamedTuple

import torch

from tests.families.window import bad_input, reference
from tests.support.checks import Match
from tests.support.entry import Operator, Samples


class Geometry(NamedTuple):
    """The operand's shape, then the arguments of `reduce_window` that follow the computation."""

    shape: list
    window: list
    strides: list | None = None
    padding: list | str = "VALID"
    base_dilation: list | None = None
    window_dilation: list | None = None


SMALL_GEOMETRIES = [
    Geometry([4, 5], [2, 3]),
    Geometry([19], [2]),
    Geometry([6], [3], [2], "CAUSAL", window_dilation=[2]),
    Geometry([5, 6], [3, 3], [2, 2], "SAME"),
    Geometry([7], [4], padding="SAME_LOWER", window_dilation=[2]),
    Geometry([3, 4], [2, 2], [1, 2], [(3, 1), (-1, 2)], [2, 3], [1, 2]),
    Geometry([2, 50], [1, 40], padding=[(0, 0), (5, 0)]),
    Geometry([], []),
    Geometry([2], [3]),
    Geometry([0, 3], [2, 1], padding=[(2, 1), (0, 0)]),
]
LARGE_GEOMETRIES = [
    Geometry([333], [5], padding="SAME"),
    Geometry([3, 333], [1, 33]),  # wide along the last dim
    Geometry([3, 333], [1, 70], [1, 3], "SAME", window_dilation=[1, 2]),
    Geometry([3, 333], [1, 70], [1, 64]),  # barely overlapping
    Geometry([333, 3], [70, 1], padding="SAME"),  # wide along another, with a narrow trailing dim
    Geometry([101, 70], [40, 1], [2, 1], [(9, 39), (0, 0)]),  # and with a wide one
    *(Geometry([29, width], [9, 1], padding="SAME") for width in (31, 32, 63, 64)),  # 8 vectors
    Geometry([101, 37], [35, 1], [1, 1], [(4, -3), (0, 0)], [2, 1], [3, 1]),
    Geometry([2, 333], [1, 50], [1, 2], [(0, 0), (-7, 60)], [1, 3], [1, 2]),
    Geometry([2, 2_503], [1, 1_030]),
    Geometry([5], [200], [3], [(300, 450)]),  # window and padding dwarf the input
    Geometry([3, 90], [2, 40], [1, 40], [(40, 40), (0, 0)], [9, 1]),  # one dim grows, one shrinks
    Geometry([90, 3], [40, 2], [40, 1], [(0, 0), (40, 40)], [1, 9]),
    Geometry([3, 9, 10, 11], [2, 3, 2, 3], padding="SAME"),
    Geometry([2, 7, 9, 37], [1, 3, 2, 1], [1, 2, 1, 1], "SAME"),  # picks across channels
    # The most windows in a line for which one call spans all lines, and more.
    *(Geometry([5, size, 37], [1, 3, 1], [1, 2, 1], [(0, 0), (4, 0), (0, 0)]) for size in (5, 7)),
    Geometry([9, 17], [4, 1], [3, 1], [(7, -1), (0, 0)]),
    Geometry([3, 131], [1, 7], None, [(0, 0), (30, -2)], None, [1, 9]),  # runs of equal taps
    Geometry([1_500], [9], None, [(900, 700)], None, [301]),  # lines that lie side by side
    Geometry([11, 70], [5, 3], [2, 1], "SAME", [3, 2]),  # patterns of taps among holes
    Geometry([2, 333], [1, 97]),
    *(Geometry([3, 70], [1, width], [1, width]) for width in (15, 16)),  # as slices, from 16 on
    *(Geometry([3, 79], [1, width], [1, 25]) for width in (23, 24)),  # or from 24, for picks
    Geometry([2, 140, 3], [1, 63, 1], [1, 70, 1]),  # or from 64, in narrow rows
    *(Geometry([2, 140, width], [1, 64, 1], [1, 70, 1]) for width in (3, 7, 8)),
    Geometry([70], [17], [16]),
    Geometry([9, 1_031], [5, 1], padding="SAME"),  # shared rows, in parts
    *(Geometry([2, length], [1, 9]) for length in (1_024, 1_025)),  # the longest to share a tile
    Geometry([110_017], [3]),  # several tiles and threads, from here on
    Geometry([331, 337], [3, 3], padding="SAME"),
    Geometry([2, 19, 53, 57], [1, 1, 3, 3], [1, 1, 2, 2], "SAME"),
    Geometry([2, 53, 57, 19], [1, 2, 2, 1], [1, 2, 2, 1]),
]
# The naive loop is slow on these, so they run for one dtype only.
HEAVY_GEOMETRIES = [
    Geometry([110_017], [70], padding="SAME"),
    Geometry([331, 337], [35, 2], window_dilation=[2, 1]),
    Geometry([150, 170], [15, 15], padding="SAME"),
    Geometry([2_503, 3], [1_030, 1], padding=[(1_029, 0), (0, 0)]),
    Geometry([1_201, 37], [1_030, 1]),
]


def morphology_geometries(itemsize):
    """Both sides of each limit of the CPU's route for `max` and `min`, which counts bytes."""
    short, long, piece = (size // itemsize for size in (512, 1_024, 8_192))
    yield from (Geometry([2, length], [2, 8], padding="SAME") for length in (short - 1, short))
    yield from (Geometry([3, length], [2, 3], padding="SAME") for length in (long - 1, long))
    for width in (4, 7, 8, 15, 16, 96, 97):  # how far windows grow in registers, and after that
        yield Geometry([2, long + 101], [1, width])
    yield Geometry([3, long + 9], [2, 4], None, [(1, -1), (-2, 3)])
    yield Geometry([2, 3, long + 9], [1, 2, 5], None, [(0, 0), (-1, 1), (4, -3)])
    # The most rows that are folded directly, and windows that hold only padding.
    yield from (Geometry([19, long + 3], [height, 2], padding="SAME") for height in (7, 8))
    yield from (Geometry([3, long], [2, 2], None, [(0, pad), (pad, 0)]) for pad in (1, 2))
    yield Geometry([11, long + 1], [9, 2])
    yield from (Geometry([2, length], [2, 9], padding="SAME") for length in (piece, piece + 1))
    for channels in (3, 64 // itemsize - 1, 64 // itemsize):
        yield Geometry([3, long // channels + 9, channels], [2, 9, 1], padding="SAME")


def random_geometry(rng, crop=True):
    """Rank 0 to 5. One dim may be long and have a wide window; the rest stay small."""
    rank = rng.randint(0, 5)
    shape = [rng.choice([3, 4, 5, 2, 1] * 4 + [0]) for _ in range(rank)]
    window = [1] * rank
    for dim in rng.sample(range(rank), min(rank, 3)):
        window[dim] = rng.randint(1, 3)
    if 0 < rank < 4 and rng.randint(0, 1):
        dim = rng.randrange(rank)
        shape[dim], window[dim] = rng.randint(30, 150), rng.randint(1, 45)

    def steps():
        return [rng.choice([1, 1, 1, 2, 3]) for _ in range(rank)]

    def pad(width):
        return rng.randint(-1 if crop else 0, width + 1)

    pairs = [(pad(width), pad(width)) for width in window]
    padding = rng.choice([pairs, pairs, "SAME", "SAME_LOWER", "VALID"])
    return Geometry(shape, window, steps(), padding, steps(), steps())


def window_sample(make, computation, geometry, init_value=None):
    entry = reference.COMPUTATIONS[computation]
    if init_value is None:
        init_value = entry.identity(make.dtype)
    operand = make(*geometry.shape, domain=entry.domain)
    return operand, init_value, computation, *geometry[1:]


def small_window(make, computation):
    for index, geometry in enumerate(SMALL_GEOMETRIES):
        yield window_sample(make, computation, geometry, None if index % 2 else make())
    yield window_sample(make, computation, Geometry([5], [2], padding=[(2, 2)]), 2)


def large_window(make, computation):
    heavy = HEAVY_GEOMETRIES if make.dtype == torch.float32 else []
    routed = morphology_geometries(make.dtype.itemsize) if computation in ("max", "min") else []
    for geometry in (*LARGE_GEOMETRIES, *heavy, *routed):
        yield window_sample(make, computation, geometry)
    # A selection folds a transposed operand where it lies, if at most half as much comes out.
    for rows in (6, 7):
        geometry = Geometry([37, rows], [2, 3], [2, 1], [(0, 1), (1, 0)] if rows == 6 else "SAME")
        operand, *rest = window_sample(make, computation, geometry)
        yield operand.mT.contiguous().mT, *rest


def typical_window(make, rows, columns, computation):
    return window_sample(make, computation, Geometry([rows, columns], [2, 3], padding="SAME"))


def random_window(make, rng, computation):
    return window_sample(make, computation, random_geometry(rng), rng.choice([None, 2, make()]))


def rowwise_window(make, rows, computation):
    geometry = Geometry([rows, 7, 4], [1, 3, 2], [1, 2, 1], "SAME", [1, 1, 2])
    return window_sample(make, computation, geometry, make())


def too_wide_to_unroll(make, rows, computation):
    geometry = Geometry([rows, 5], [11, 2], [1, 3], [(7, 3), (1, 0)], [2, 1], [1, 2])
    return window_sample(make, computation, geometry)


def registered_args(operand, init_value, computation, window, strides, padding, base, dilation):
    if type(init_value) is int and init_value >= 2**63:
        init_value = torch.tensor(init_value, dtype=torch.uint64)
    if isinstance(padding, str) and padding != "VALID":
        return operand, init_value, computation, window, strides, padding, base, dilation
    flat = [] if padding == "VALID" else [pad for pair in padding for pad in pair]
    return operand, init_value, computation, window, strides or [], flat, base or [], dilation or []


WINDOW = Samples(
    small_window, large_window, typical_window, random_window, rowwise_window, too_wide_to_unroll
)

OPERATORS = [
    Operator(
        "reduce_window",
        "window",
        reference.reduce_window,
        WINDOW.given(computation=name),
        "operand, init_value, computation, window_dimensions, window_strides=None, "
        "padding='VALID', base_dilation=None, window_dilation=None, associative=False",
        variant=name,
        dtypes=computation.dtypes,
        match=Match.UP_TO_ROUNDING if computation.rounds else Match.UP_TO_ZERO_SIGN,
        differentiable=torch.float64 in computation.dtypes,
        registered_args=registered_args,
        is_representative=name == "max",
        traces_like_another=name in ("mul", "min", "fmax", "fmin", "and", "or"),
        onnx_refuses=computation.onnx_refuses,
        fuzzing=bad_input.FUZZING,
    )
    for name, computation in reference.COMPUTATIONS.items()
]
PRIVATE_OPERATORS = bad_input.PRIVATE_OPERATORS
HELPERS = [bad_input.PADTYPE_TO_PADS]

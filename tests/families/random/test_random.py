import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx.experimental.proxy_tensor import make_fx

from evox_ops import randint
from tests.support.checks import refuses
from tests.support.exporting import needs_torchscript
from tests.support.known_answers import integers
from tests.support.tensors import INTEGERS, limits

WIDE = 2**40  # Draws from a range this wide do not repeat by chance.

ONE = torch.tensor(1)
REFUSALS = [
    ((3, 2, [1]), ValueError, "high"),
    ((3, 3, [1]), ValueError, "high"),
    ((3, 2, [0]), ValueError, "high"),
    ((integers([0, 3]), 2, [2]), ValueError, "high"),
    ((0, 2**63, [1]), ValueError, "high"),
    ((-(2**63) - 1, 0, [1]), ValueError, "low"),
    ((0.0, 2, [1]), TypeError, "low"),
    ((0, ONE.float(), [1]), TypeError, "high"),
    ((0, ONE.bool(), [1]), TypeError, "high"),
    ((0, 2, [1], torch.float32), TypeError, "dtype"),
    ((0, 2, [1], torch.bool), TypeError, "dtype"),
    ((0, 257, [1], torch.uint8), ValueError, "high"),
    ((-1, 5, [1], torch.uint8), ValueError, "low"),
    ((0, 129 * ONE, [1], torch.int8), ValueError, "high"),
    ((-ONE, 5, [1], torch.uint8), ValueError, "low"),
    ((ONE.to(torch.int8), 200, [1]), ValueError, "high"),
    ((0, integers([1, 2]), [3]), ValueError, "high"),
    ((integers([[0], [0]]), 5, [3]), ValueError, "low"),
    ((0, 2, [-1]), ValueError, "size"),
    ((0, 2, [2**40, 2**40]), ValueError, "size"),
    ((0, 2, [1.5]), TypeError, "size"),
]


@pytest.fixture(params=["ints", "tensor_low", "tensor_high", "per_element"])
def draw(request, device):
    """`randint`, through each of its overloads."""

    def draw(low, high, count, dtype=None):
        shape = [count] if request.param == "per_element" else []
        if request.param in ("tensor_low", "per_element"):
            low = torch.full(shape, low, device=device)
        if request.param in ("tensor_high", "per_element"):
            high = torch.full(shape, high, device=device)
        return randint(low, high, [count], dtype, device)

    return draw


def assert_uniform(bins, count):
    """A chi-squared test at five standard deviations, which also fails if a bin is out of range."""
    observed = torch.bincount(bins.long(), minlength=count).double()
    assert len(observed) == count
    statistic = ((observed - observed.mean()) ** 2 / observed.mean()).sum()
    assert statistic < count - 1 + 5 * (2 * (count - 1)) ** 0.5


def assert_all_distinct(draws):
    assert draws.unique().numel() == draws.numel()


@pytest.mark.quick
@pytest.mark.cpu_kernels  # CUDA's kernel refuses bad tensor bounds with a device assert.
@pytest.mark.parametrize(("args", "error", "argument"), REFUSALS)
def test_refusal(args, error, argument):
    with refuses("randint", error, argument):
        randint(*args)


@pytest.mark.quick
@pytest.mark.parametrize(("low", "count"), [(0, 2), (-3, 7), (2**62, 100), (-(2**63), 1000)])
def test_draws_are_uniform(low, count, draw):
    assert_uniform(draw(low, low + count, 100_000) - low, count)


@pytest.mark.parametrize("lag", [1, 2, 4, 16, 2**16])
def test_draws_are_independent_along_the_tensor(lag, draw):
    first, second = draw(0, 8, 2**18).view(-1, 2, lag).unbind(1)
    assert_uniform((first * 8 + second).flatten(), 64)


@pytest.mark.parametrize("high", [2**30, 2**32, 2**32 + 64, 2**62])
def test_every_integer_of_a_wide_range_can_occur(high, draw):
    assert_uniform(draw(0, high, 50_000) % 64, 64)


@pytest.mark.parametrize(("low", "third"), [(0, 2**30), (0, 2**61), (-(2**63), 2**62)])
def test_no_bias_in_a_range_near_the_size_of_a_word(low, third, draw):
    draws = draw(low, low + 3 * third, 50_000)
    assert_uniform(draws // third - low // third, 3)  # Taking a remainder favours the first third.
    assert_uniform(draws % 3, 3)  # Scaling a word favours every third value.


@pytest.mark.parametrize("dtype", INTEGERS)
def test_whole_range_of_a_dtype(dtype, draw):
    lowest, highest = limits(dtype)
    draws = draw(lowest, min(highest + 1, 2**63 - 1), 50_000, dtype)
    assert draws.dtype == dtype
    assert_uniform((draws.long() >> (8 * dtype.itemsize - 4)) & 15, 16)


def test_each_element_has_its_own_bounds(device):
    low, high = integers([[0], [-5]]).to(device), integers([0, 1, 3, 9]).to(device)
    smallest, largest = randint(low, high, [2_000, 2, 4]).aminmax(dim=0)
    assert smallest.tolist() == [[0, 0, 0, 0], [-5, -5, -5, -5]]
    assert largest.tolist() == [[0, 0, 2, 8], [-1, 0, 2, 8]]


def test_default_dtype_and_device(device):
    byte, short = (torch.ones(1, dtype=d, device=device) for d in (torch.uint8, torch.int8))
    assert randint(0, 2, (1,)).dtype == torch.int64
    assert randint(0, byte, (1,)).dtype == torch.uint8
    assert randint(short, byte, torch.Size([1])).dtype == torch.int16
    with torch.device("meta"):
        assert randint(0, 2, (1,)).is_meta
        assert randint(0, byte, (1,)).device == byte.device


@pytest.mark.quick
def test_seed_repeats_the_stream(draw):
    def two_calls(seed):
        torch.manual_seed(seed)
        return torch.cat([draw(0, WIDE, 100), draw(0, WIDE, 100)])

    assert torch.equal(two_calls(1), two_calls(1))
    assert_all_distinct(torch.cat([two_calls(1), two_calls(2)]))


def test_generator_is_used_in_place_of_the_default(device):
    def two_calls(seed):
        generator = torch.Generator(device).manual_seed(seed)
        return torch.cat([randint(0, WIDE, [100], None, device, generator) for _ in range(2)])

    get_default_state = torch.cuda.get_rng_state if device == "cuda" else torch.get_rng_state
    before = get_default_state()
    assert torch.equal(two_calls(1), two_calls(1))
    assert_all_distinct(torch.cat([two_calls(1), two_calls(2)]))
    assert torch.equal(get_default_state(), before)


def test_same_stream_for_every_thread_count(draw, set_num_threads):
    def seeded(threads):
        set_num_threads(threads)
        torch.manual_seed(0)
        return torch.cat([draw(0, 10, 200_003), draw(0, 3 * 2**61, 200_003)])

    assert torch.equal(seeded(1), seeded(2))
    assert torch.equal(seeded(1), seeded(3))


def twin_calls(high):
    device, wide = high.device, 1 << 40
    from_tensor = [randint(0, high, [20]), randint(0, high, [20])]
    from_ints = [randint(0, wide, [20], device=device), randint(0, wide, [20], device=device)]
    return torch.cat([torch.cat(from_tensor), torch.cat(from_ints)])


@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("script", marks=needs_torchscript),
        "aot_eager",
        pytest.param("inductor", marks=pytest.mark.inductor),
    ],
)
def test_calls_are_never_merged_or_folded(backend, compiled, device):
    is_script = backend == "script"
    function = torch.jit.script(twin_calls) if is_script else compiled(twin_calls, backend)
    high = torch.tensor(WIDE, device=device)
    assert_all_distinct(torch.stack([function(high) for _ in range(4)]))
    torch.manual_seed(1)
    first = function(high)
    torch.manual_seed(1)
    assert torch.equal(function(high), first)


@pytest.mark.parametrize(
    "backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.inductor)]
)
def test_symbolic_bounds_and_sizes_need_one_graph(backend, compiled, device):
    def pick_rows(x, low):
        return randint(low, x.shape[0], (200 * x.shape[1],), device=x.device)

    function = compiled(pick_rows, backend, dynamic=True)
    function(torch.empty(5, 3, device=device), 2)
    with torch.compiler.set_stance("fail_on_recompile"):
        draws = function(torch.empty(9, 4, device=device), 3)
    assert draws.shape == (800,)
    assert_uniform(draws - 3, 6)


def devices_of_bounds(graph):
    (draw,) = graph.find_nodes(op="call_function", target=torch.ops.evox_ops._randint.default)
    return [bound.meta["val"].device.type for bound in draw.args[1:3]]


def test_ints_take_no_launch_in_eager():
    """On the CPU they are passed by value. The meta device stands for any other."""
    module = make_fx(lambda: randint(0, 5, [3], device="meta"))()
    assert devices_of_bounds(module.graph) == ["cpu", "cpu"]


@pytest.mark.parametrize("dynamic", [False, True])
def test_ints_put_no_cpu_tensor_in_a_compiled_graph(dynamic, compiled):
    """A CUDA graph could not hold it."""
    found = []

    def record(module, _inputs):
        found.extend(devices_of_bounds(module.graph))
        return make_boxed_func(module)

    def draw(x):
        return randint(0, x.shape[0], [3], device=x.device)

    compiled(draw, aot_autograd(fw_compiler=record), dynamic=dynamic)(torch.empty(5, device="meta"))
    assert found == ["meta", "meta"]


def test_compiled_call_still_checks_tensor_bounds(compiled):
    with pytest.raises((ValueError, RuntimeError), match=r"evox_ops\.randint: "):
        compiled(lambda high: randint(5, high, [3]))(ONE)


@pytest.fixture(params=["ints", "unbatched", "batched"])
def draw_in_vmap(request, device):
    """A function of a batched `high`, which the draw may or may not use."""
    unbatched = torch.tensor(WIDE, device=device)
    return {
        "ints": lambda high: randint(0, WIDE, [5], device=device),
        "unbatched": lambda high: randint(0, unbatched, [5]),
        "batched": lambda high: randint(0, high, [5]),
    }[request.param]


@pytest.mark.quick
@pytest.mark.parametrize("outer", ["different", "same"])
@pytest.mark.parametrize("inner", ["different", "same"])
def test_nested_vmap_follows_randomness(outer, inner, draw_in_vmap, device):
    function = torch.vmap(torch.vmap(draw_in_vmap, randomness=inner), randomness=outer)
    draws = function(torch.full((2, 3), WIDE, device=device))
    assert draws.shape == (2, 3, 5)
    distinct = draws[: 1 if outer == "same" else None, : 1 if inner == "same" else None]
    assert_all_distinct(distinct)
    assert torch.equal(draws, distinct.expand_as(draws))


def test_compiled_vmap_draws_different_rows(draw_in_vmap, compiled, device):
    function = compiled(torch.vmap(draw_in_vmap, randomness="different"))
    assert_all_distinct(function(torch.full((3,), WIDE, device=device)))


def test_vmap_refuses_to_draw_by_default(draw_in_vmap, device):
    with pytest.raises(RuntimeError, match="randomness"):
        torch.vmap(draw_in_vmap)(torch.full((3,), WIDE, device=device))

"""Adapters that hand a row's tensors to a peer in its own array type, outside the timed call."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from .rows import Call, Function, Inputs, Peer, calling


def missing_packages(peer: Peer) -> list[str]:
    return [package for package in peer.requires if find_spec(package) is None]


def torch_peer(name: str, function: Function, target: float, *, same_result: bool = True) -> Peer:
    return Peer(name, calling(function), target, same_result)


def yardstick(name: str, function: Function, target: float) -> Peer:
    return Peer(name, calling(function), target, same_result=False, is_yardstick=True)


def numpy_peer(qualified_name: str, apply: Function, target: float | None) -> Peer:
    """Times `apply(function, *arrays)`, where `function` is imported by its qualified name."""
    module, _, attribute = qualified_name.rpartition(".")

    def bind(inputs: Inputs) -> Call:
        function = getattr(import_module(module), attribute)
        return partial(apply, function, *(tensor.numpy() for tensor in inputs))

    return Peer(qualified_name, bind, target, requires=(module.partition(".")[0],))


def polars_peer(method: str, target: float | None, **options: object) -> Peer:
    """Times a method of a series, or of each column, in which NaN has become null."""

    def bind(inputs: Inputs) -> Call:
        polars, array = import_module("polars"), inputs[0].numpy()
        if array.ndim == 1:
            return partial(getattr(polars.Series(array, nan_to_null=True), method), **options)
        frame = polars.DataFrame(array).fill_nan(None)
        return partial(frame.select, getattr(polars.all(), method)(**options))

    return Peer(f"polars.{method}", bind, target, requires=("polars",))


def opencv_peer(width: int, target: float | None) -> Peer:
    """Times the maximum over a centred square."""

    def bind(inputs: Inputs) -> Call:
        square = import_module("numpy").ones((width, width), "uint8")
        return partial(import_module("cv2").dilate, inputs[0].numpy(), square)

    return Peer("cv2.dilate", bind, target, requires=("cv2",))


def jax_peer(build: Callable[[ModuleType], Function], target: float | None = None) -> Peer:
    """Times the function that `build(jax)` returns, jitted."""

    def bind(inputs: Inputs) -> Call:
        jax = import_module("jax")
        jitted = jax.jit(build(jax))
        # A copy of the input would push the other contenders' out of the cache.
        arrays = [jax.dlpack.from_dlpack(tensor) for tensor in inputs]
        return lambda: jax.block_until_ready(jitted(*arrays))

    return Peer("jax.jit", bind, target, requires=("jax",))


def kunquant_peer(build: Function, target: float | None) -> Peer:
    """Times one compiled kernel, whose outputs `build(ops, *inputs)` lists for [time, series]."""

    def bind(inputs: Inputs) -> Call:
        graph, runner = import_module("KunQuant.Op"), import_module("KunQuant.runner.KunRunner")
        arrays = {f"input{i}": tensor.numpy() for i, tensor in enumerate(inputs)}
        with (builder := graph.Builder()):
            outputs = build(import_module("KunQuant.ops"), *map(graph.Input, arrays))
            for i, output in enumerate(outputs):
                graph.Output(output, f"output{i}")
        function = import_module("KunQuant.Stage").Function(builder.ops)
        layouts = import_module("KunQuant.Driver").KunCompilerConfig(
            input_layout="TS", output_layout="TS"
        )
        jit = import_module("KunQuant.jit.cfake")
        library = jit.compileit([("features", function, layouts)], "peer", jit.CppCompilerConfig())
        executor, steps = runner.createSingleThreadExecutor(), len(inputs[0])
        return lambda: runner.runGraph(executor, library.getModule("features"), arrays, 0, steps)

    # It does not skip NaN.
    return Peer("KunQuant", bind, target, same_result=False, requires=("KunQuant",))

"""Rows that hold an order statistic to twice its time on random data, whatever the data's order."""

from collections.abc import Iterator
from functools import partial

from .rows import Call, Function, Inputs, Peer, Row, calling
from .samples import Order, Sampler

_ORDERS: tuple[Order, ...] = ("sorted", "constant", "tied")


def data_order_rows(name: str, shape: tuple[int, ...], function: Function) -> Iterator[Row]:
    def draw(order: Order) -> Inputs:
        return [Sampler(shape, order=order).values(0.05)]

    def on_random_data(_: Inputs) -> Call:
        return partial(function, *draw("random"))

    peer = Peer("random data", on_random_data, 1 / 2, same_result=False, is_yardstick=True)
    for order in _ORDERS:
        yield Row(f"{name}, {order} data", partial(draw, order), calling(function), [peer])

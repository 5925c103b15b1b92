"""Ways to change good arguments, by the type that the schema gives each."""

import contextlib
import functools
import math
from math import inf, nan

import torch
from torch.utils._pytree import tree_map_only

from tests.support.checks import tensors_in
from tests.support.tensors import DTYPES, LAYOUTS, Maker, drawn_from, is_strided

# A tensor with more elements than this, or that would have more but for an empty dim, is vast.
SMALL = 5000

# Nothing lies between what is done at once and what no machine has the memory for.
VAST_SIZES = [2**34 + 1, 2**40, 2**56, 2**60 - 1, 2**60, 2**62, 2**63 - 1]
EDGES = [2**31 - 1, 2**31, 2**32, 2**32 + 1, 2**61 - 1, 2**61, 2**61 + 1, 2**62 + 1, *VAST_SIZES]
INTS = [*range(-4, 5), 0, 1, 127, 128, 256, *EDGES, *(-n for n in EDGES), -(2**63)]
NUMBERS = [True, 0, -1, 300, 2**63 - 1, -(2**63), 0.5, -0.0, 1e300, inf, -inf, nan, 1j]
NAMES = ["", "é", "SUM", "max", "fmin", "mul", "xor", "logaddexp", "argmin", "l2"]
NAMES += ["nanargmax", "prod", "same", "SAME_LOWER"]
ODD_DTYPES = [torch.complex64, torch.complex128, torch.uint16, torch.uint64, torch.float8_e5m2]
# What only Python's functions can be given.
FOREIGN = [None, "x", 1.5, True, object(), {}, [None], [[1]], 2**64, range(2**62), range(2**64)]

# Sums and products of these are exact, whatever the order.
whole_numbers = functools.partial(drawn_from, [1, 2, -1, 1, 0, 1, -1])


def is_vast(shape):
    return math.prod(max(size, 1) for size in shape) > SMALL


def _is_plain(x):
    return torch.is_tensor(x) and is_strided(x) and x.dtype in DTYPES


class Spoiler:
    """`spoil` changes one argument, or all the tensors alike."""

    def __init__(self, rng):
        self.rng = rng
        self.make = Maker(values=whole_numbers, layout=LAYOUTS, seed=rng.getrandbits(32))
        self.by_type = {
            "Tensor": self.tensor,
            "int": self.integer,
            "float": lambda _: rng.choice([n for n in NUMBERS if type(n) is float]),
            "number": lambda _: rng.choice(NUMBERS),
            "str": lambda _: rng.choice(NAMES),
            "bool": lambda flag: not flag,
            "ScalarType": lambda _: rng.choice([*DTYPES, *ODD_DTYPES, torch.qint8]),
            "Device": lambda _: rng.choice([torch.device("cpu"), torch.device("meta")]),
            "Generator": lambda _: torch.Generator(),
        }

    def spoil(self, arguments, types, in_python):
        """`arguments` and `types` are keyed by the parameters' names."""
        rng = self.rng
        if rng.random() < 0.3:
            return rng.choice([self.resize_all, self.resize_all, self.convert_all])(arguments)
        name = rng.choice(list(arguments))
        if in_python and rng.random() < 0.2:
            return arguments | {name: self.foreign(arguments[name])}
        return arguments | {name: self.value(types[name], arguments[name])}

    def value(self, kind, value):
        if kind.startswith("Optional["):
            return None if self.rng.random() < 0.1 else self.value(kind[9:-1], value)
        if kind.startswith("List["):
            return self.items(kind[5:-1], value)
        return self.by_type[kind](value)

    def items(self, kind, items):
        if not isinstance(items, list | tuple):
            items = [items] if type(items) is int else []
        items = list(items)
        change = self.rng.choice(["drop", "repeat", "clear", *["item"] * 5])
        if change == "clear":
            return []
        if not items:
            return [self.value(kind, None)]
        at = self.rng.randrange(len(items))
        if change == "item":
            items[at] = self.value(kind, items[at])
        else:
            items[at : at + 1] = [] if change == "drop" else [items[at]] * 2
        return items

    def integer(self, _):
        return self.rng.choice(INTS)

    def foreign(self, value):
        if isinstance(value, list | tuple) and value and self.rng.random() < 0.5:
            if torch.is_tensor(value[0]) and self.rng.random() < 0.7:
                count = self.rng.choice([0, 2, *VAST_SIZES])
                return self.shaped([count, self.rng.choice([0, 1])], torch.float32)
            return [*value[:-1], self.foreign(value[-1])]
        return self.rng.choice(FOREIGN)

    def tensor(self, x):
        rng = self.rng
        if not _is_plain(x):
            return self.make(*rng.choices([1, 2, 3], k=rng.randint(0, 2)))
        shape = list(x.shape)
        change = rng.choice(["rank", "size", "size", "dtype", "device", "odd"])
        if change == "dtype":
            return self.shaped(shape, rng.choice(DTYPES), x.device)
        if change == "device":
            return self.shaped(shape, x.dtype, "cpu" if x.is_meta else "meta")
        if change == "odd":
            return self.odd_tensor([1 if size > 100 else size for size in shape[:3]])
        if change == "size" and shape:
            shape[rng.randrange(len(shape))] = self.size()
        else:
            shape = rng.choice([[], shape[1:], [*shape, 2], [0, *shape], [self.size(), *shape]])
        return self.shaped(shape, x.dtype, x.device)

    def odd_tensor(self, shape):
        x = self.make(*shape) if not is_vast(shape) else self.make(2)
        return self.rng.choice(
            [
                lambda: None,
                lambda: x.to(self.rng.choice(ODD_DTYPES)),
                lambda: x.to(torch.complex64).conj(),
                lambda: torch._neg_view(x),
                lambda: torch._efficientzerotensor(x.shape),
                lambda: x.to_sparse(),
                lambda: torch.ones(2, 3).to_sparse_csr(),
                lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
            ]
        )()

    def size(self):
        return self.rng.choice([0, 0, 0, 1, 2, 7, *VAST_SIZES])

    def shaped(self, shape, dtype, device="cpu"):
        """A vast tensor is expanded. One too vast for torch loses its first dims."""
        stored = [min(size, 1) if size > 100 else size for size in shape]
        while is_vast(stored):
            stored[stored.index(max(stored))] = 1
        x = self.make(*stored, dtype=dtype).to(device)
        with contextlib.suppress(RuntimeError):
            return x.expand(shape)
        return self.shaped(shape[1:], dtype, device)

    def resize_all(self, arguments):
        """One or two lengths change wherever they occur, so shapes that agreed still do."""
        sizes = sorted({size for x in tensors_in(arguments) if _is_plain(x) for size in x.shape})
        new = {size: self.size() for size in self.rng.sample(sizes, min(len(sizes), 2))}
        if len(new) == 2 and self.rng.random() < 0.5:
            new.popitem()

        def resize(x):
            shape = _is_plain(x) and [new.get(size, size) for size in x.shape]
            return self.shaped(shape, x.dtype, x.device) if shape else x

        arguments = tree_map_only(torch.Tensor, resize, arguments)
        if isinstance(arguments.get("size"), list):
            arguments["size"] = [new.get(n, n) if type(n) is int else n for n in arguments["size"]]
        return arguments

    def convert_all(self, arguments):
        dtype, device = self.rng.choice([(self.rng.choice(DTYPES), None), (None, "meta")])

        def convert(x):
            return self.shaped(x.shape, dtype or x.dtype, device or x.device) if _is_plain(x) else x

        return tree_map_only(torch.Tensor, convert, arguments)

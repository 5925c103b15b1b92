"""EvoX and EvoMO define custom operators of the same names.

The second definition frees the dispatcher's entry, to which the first library still points, so its
own ranking can crash. An entry lives for as long as it has any kernel.
"""

import torch

_library = torch.library.Library("evox", "IMPL")


def keep_alive():
    for levels in range(3):
        name = "_custom_op__iterative_get_ranks" + "_vmap" * levels
        _library.impl(name, torch.library.fallthrough_kernel, "XLA")

"""EvoX and EvoMO define custom operators of the same names.

The second definition frees the dispatcher's entry, to which the first library still points, so its
own ranking can crash. An entry lives for as long as it has any kernel.
"""

import functools

import torch


@functools.cache  # Kernels last as long as the library object that holds them.
def keep_shared_operators_alive() -> torch.library.Library:
    """Give each a kernel for an unused device. It must come before the second library's import."""
    library = torch.library.Library("evox", "IMPL")
    for levels in range(3):
        name = "_custom_op__iterative_get_ranks" + "_vmap" * levels
        library.impl(name, torch.library.fallthrough_kernel, "PrivateUse3")
    return library

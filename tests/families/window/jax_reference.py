"""`jax.lax.reduce_window` itself, for tensors. Importing this module imports JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import torch

# The CPU back end is enough, and leaves a GPU's memory to torch.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)

COMPUTATIONS = {
    "add": jax.lax.add,
    "mul": jax.lax.mul,
    "max": jax.lax.max,
    "min": jax.lax.min,
    "fmax": jnp.fmax,
    "fmin": jnp.fmin,
    "logaddexp": jnp.logaddexp,
    "and": jax.lax.bitwise_and,
    "or": jax.lax.bitwise_or,
    "xor": jax.lax.bitwise_xor,
}
padtype_to_pads = jax.lax.padtype_to_pads


def reduce_windows(samples):
    """Compiles all the samples as one program, which is much faster than one by one.

    Pads must not be negative, as XLA can abort on them, and init values must be identities, as it
    can count them twice.
    """

    def run(arrays):
        return [
            jax.lax.reduce_window(array, np.array(init, array.dtype), COMPUTATIONS[name], *geometry)
            for array, (_, init, name, *geometry) in zip(arrays, samples, strict=True)
        ]

    arrays = [sample[0].cpu().numpy() for sample in samples]
    compiled = jax.jit(run).lower(arrays).compile({"xla_backend_optimization_level": 0})
    return [torch.from_numpy(np.array(result)) for result in compiled(arrays)]

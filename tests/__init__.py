"""The tests of evox_ops.

`table/` lists every operator with its samples, and `reference/` holds a slow, obvious twin of
each. Test files named after a concern (values, autograd, vmap, compile, ...) run the whole table.
Those named after a family (elementwise, reduce, sort, random, window) hold its known answers,
edge cases and errors.
"""

import os

# Set before torch loads: idle threads that spin would starve the other pytest workers.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

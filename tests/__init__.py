"""The tests of evox_ops.

`families/FAMILY` has a table of its operators, a slow and obvious twin of each, and its own tests.
`contracts` runs every row of every table. docs/testing.md has the rest.
"""

import os

# Set before torch loads: idle threads that spin would starve the other pytest workers.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

"""What `patch_evox` puts into EvoX and EvoMO, besides the operators themselves.

A replacement has the parameter names of the function that it stands for. One that builds on that
function takes it first, as `theirs`. It keeps fixed shapes and never waits for the device, unless
the size of its result depends on the data. Where costs are scaled, an evaluation has *failed* if
one of them is NaN or infinite.
"""

"""Slow, obvious twins of the operators, for CPU tensors. None of them uses evox_ops.

The twins of selections are differentiable, so they also say where a gradient goes in a tie.
"""

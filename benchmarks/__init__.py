"""Times evox_ops against its peers. Run `python -m benchmarks --help`."""

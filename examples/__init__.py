"""Programs to run and to read. The benchmark and the tests import from some."""

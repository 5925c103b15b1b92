"""The parts of `test_bad_input.py`.

`targets` lists what can be called, with good arguments and a reference. `spoilers` changes the
arguments, `verdict` judges what comes back, and `caps` runs it all in a child process.
"""

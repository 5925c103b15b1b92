"""The operators, a module or folder for each family.

A family holds its public functions and registers its own rules. In a folder the functions are in
`__init__.py`, rules that core dims cannot express in `rules.py`, and translations in `onnx.py`.
"""

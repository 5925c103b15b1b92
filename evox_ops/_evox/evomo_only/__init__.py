"""Replacements of what only EvoMO has."""

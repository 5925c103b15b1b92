"""Replacements of what only EvoX has."""

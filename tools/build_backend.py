"""Setuptools' build backend, made to compile against the torch that the user already has.

An isolated build would otherwise fetch the newest torch, and the wheel, which requires the minor
version that it was built for, would then make pip replace the user's.
"""

import site
import sys
from importlib import metadata

from setuptools.build_meta import (
    build_editable,
    build_sdist,
    build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]


def _has_torch(folders: list[str]) -> bool:
    return any(metadata.distributions(name="torch", path=folders))


def _site_folders() -> list[str]:
    """Where this interpreter installs packages. Pip's isolation only takes them off sys.path."""
    is_in_venv = sys.prefix != sys.base_prefix
    return ([] if is_in_venv else [site.getusersitepackages()]) + site.getsitepackages()


def _missing_requirements(config_settings: object = None) -> list[str]:
    return [] if _has_torch(sys.path) else ["torch"]


get_requires_for_build_editable = _missing_requirements
get_requires_for_build_sdist = _missing_requirements
get_requires_for_build_wheel = _missing_requirements

# Last on the path, so that the build's own setuptools and ninja still come first.
if not _has_torch(sys.path) and _has_torch(_site_folders()):
    sys.path += _site_folders()

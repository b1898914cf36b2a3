"""Builds wheels as maturin does, but for an old glibc, so that they run on a cluster's nodes.

Under pip, maturin links against this machine's glibc, and `pyproject.toml` cannot say otherwise.
"""

from __future__ import annotations

import platform
from collections.abc import Mapping
from typing import Any

import maturin  # type: ignore[import-not-found, import-untyped, unused-ignore]
from maturin import build_editable, build_sdist, prepare_metadata_for_build_wheel

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

USES_GLIBC = platform.libc_ver()[0] == "glibc"
# RHEL 8 has glibc 2.28. Zig's linker can target any version.
PORTABLE = ["--zig", "--compatibility", "manylinux_2_28"]


def get_requires_for_build_wheel(config_settings: Mapping[str, Any] | None = None) -> list[str]:
    requirements: list[str] = maturin.get_requires_for_build_wheel(config_settings)
    if USES_GLIBC:
        requirements.append("ziglang>=0.17,<0.18")
    return requirements


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    arguments = maturin.get_maturin_pep517_args(config_settings)
    if USES_GLIBC:
        arguments = PORTABLE + arguments
    settings = {"maturin.build-args": arguments}
    name: str = maturin.build_wheel(wheel_directory, settings, metadata_directory)
    return name

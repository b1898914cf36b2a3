"""Builds one wheel of the Python package and the `plimsoll` command.

Maturin builds an extension or a command, but not both, so it runs twice. Both are built for an old
glibc, so that they run on a cluster's nodes. `-C portable=false` builds for this machine instead.
"""

from __future__ import annotations

import platform
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import build_sdist, prepare_metadata_for_build_wheel
from wheel.wheelfile import WheelFile

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

# RHEL 8 has glibc 2.28. Zig's linker can target any version.
PORTABLE = ["--zig", "--compatibility", "manylinux_2_28"]


def is_portable(config_settings: Mapping[str, Any] | None) -> bool:
    return platform.libc_ver()[0] == "glibc" and (config_settings or {}).get("portable") != "false"


def get_requires_for_build_wheel(config_settings: Mapping[str, Any] | None = None) -> list[str]:
    requirements: list[str] = maturin.get_requires_for_build_wheel(config_settings)
    if is_portable(config_settings):
        requirements.append("ziglang>=0.17,<0.18")
    return requirements


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    arguments = maturin.get_maturin_pep517_args(config_settings)
    if not any(argument.startswith("--profile") for argument in arguments):
        arguments.append("--release")
    arguments += PORTABLE if is_portable(config_settings) else ["--compatibility", "linux"]
    with tempfile.TemporaryDirectory() as folder:
        package = build(Path(folder, "package"), arguments)
        command_arguments = ["--manifest-path", "Cargo.toml", "--bindings", "bin", *arguments]
        command = build(Path(folder, "command"), command_arguments)
        with WheelFile(Path(wheel_directory, package.name), "w") as wheel:
            copy(package, wheel, lambda name: not name.endswith(".dist-info/RECORD"))
            copy(command, wheel, lambda name: ".data/scripts/" in name)
    return package.name


def build(folder: Path, arguments: list[str]) -> Path:
    subprocess.run(["maturin", "build", "--out", folder, *arguments], check=True)
    [wheel] = folder.glob("*.whl")
    return wheel


def copy(source: Path, wheel: WheelFile, is_wanted: Callable[[str], bool]) -> None:
    with zipfile.ZipFile(source) as archive:
        for entry in archive.infolist():
            if is_wanted(entry.filename):
                wheel.writestr(entry, archive.read(entry))

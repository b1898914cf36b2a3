"""Release builds of this tree."""

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent


def cargo_build(*target: str) -> Path:
    """Builds one executable, by default Plimsoll itself."""
    flags = ["--release", "--locked", "--message-format=json-render-diagnostics"]
    lines = subprocess.check_output(["cargo", "build", *flags, *target], cwd=ROOT)
    built = (json.loads(line).get("executable") for line in lines.splitlines())
    return Path(next(path for path in built if path))

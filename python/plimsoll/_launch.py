"""How a task server starts a worker, and what the worker is told first."""

import hashlib
import os
import pickle
import sys
from typing import NamedTuple

from plimsoll import _classes, _modules, _native
from plimsoll._functions import STARTED, Needs

VERSION = "{}.{}".format(*sys.version_info)

# Runs the first of some Pythons that the node has. "$0" is the script below.
CHOOSE_PYTHON = """
for python; do
    command -v "$python" >/dev/null && exec "$python" -c "$0"
done
echo "this node has none of these Pythons: $*; name its own with session(python=...)" >&2
exit 1
"""

# It must run under any Python 3, to say that it is the wrong one.
BOOTSTRAP = """
import sys
def refuse(problem):
    advice = "or name another with session(python=...)"
    sys.exit("%s on this node %s, %s" % (sys.executable, problem, advice))
found = "%d.%d" % sys.version_info[:2]
if found != {python!r}:
    refuse("is Python %s, but functions from Python {python} need the same; install that" % found)
sys.path.append({home!r})
try:
    import plimsoll
except ImportError as error:
    refuse("cannot import plimsoll (%s); pip install it there" % error)
if plimsoll.__version__ != {plimsoll!r}:
    refuse("has plimsoll %s; install {plimsoll} there" % plimsoll.__version__)
del refuse, found
from plimsoll import _worker
_worker.main()
"""


class Launch(NamedTuple):
    command: list[str]
    env: list[tuple[str, str]]
    setup: bytes
    identity: int
    """A worker cannot forget a module, so it is not used again once one has changed."""
    drift: int
    """Stands for the classes and modules that may have changed since functions were given."""


class Setup(NamedTuple):
    path: list[str]
    sources: dict[str, _modules.Source]
    classes: list[_classes.PackedClass]


def launch(needs: Needs, python: str | None) -> Launch:
    home = os.path.dirname(os.path.dirname(__file__))
    script = BOOTSTRAP.format(python=VERSION, plimsoll=_native.VERSION, home=home)
    pythons = [python] if python else [sys.executable, f"python{VERSION}", "python3"]
    path = [os.path.abspath(folder) for folder in sys.path]
    sources = _modules.own_sources(needs.imported)
    classes = {cls: _classes.pack(cls) for cls in dict(needs.classes)}
    drifted: list[object] = [
        classes[cls].identity for cls, given in needs.classes if classes[cls].identity != given
    ]
    drifted += [
        it.text for it in sources.values() if it.text and os.stat(it.path).st_mtime > STARTED
    ]
    # With one seed, hash() of a string and the order of a set are the same in all workers.
    env = [("PYTHONHASHSEED", os.environ.get("PYTHONHASHSEED", "0"))]
    return Launch(
        command=["/bin/sh", "-c", CHOOSE_PYTHON, script, *pythons],
        env=env,
        setup=pickle.dumps(Setup(path, sources, list(classes.values()))),
        identity=digest((path, sources)),
        drift=digest(drifted) if drifted else 0,
    )


def digest(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=16).digest(), "little")


def find_executable() -> str:
    """The `plimsoll` command of the same wheel, wherever the installer has put that."""
    site = os.path.dirname(os.path.dirname(__file__))
    record = os.path.join(site, f"plimsoll-{_native.VERSION}.dist-info", "RECORD")
    with open(record, encoding="utf-8") as lines:
        paths = [line.rsplit(",", 2)[0].strip('"') for line in lines]
    # `pip install --target` moves the command after it has written the list.
    for path in [*paths, "bin/plimsoll"]:
        full = os.path.normpath(os.path.join(site, path))
        if os.path.basename(path) == "plimsoll" and os.path.isfile(full):
            return full
    raise FileNotFoundError("the plimsoll command is missing; install the wheel again")

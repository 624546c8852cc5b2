"""Finds the ovnlb program, which need not be on octavia-driver-agent's PATH."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

_SITE = Path(__file__).parents[1]


def find() -> str:
    """Return the first candidate that can be run, or else the bare name, whose failure says why."""
    return next((str(path) for path in _candidates() if os.access(path, os.X_OK)), "ovnlb")


def _candidates() -> Iterator[Path]:
    # The program from this package's own wheel comes first, because it has the same version.
    for wheel in metadata.distributions(name="ovnlb", path=[str(_SITE)]):
        for file in wheel.files or []:
            if file.name == "ovnlb":
                yield Path(os.path.normpath(_SITE / file))
        yield _SITE / "bin/ovnlb"  # `pip install --target` puts it here, but records another path.
    if on_path := shutil.which("ovnlb"):
        yield Path(on_path)
    yield Path(sys.executable).with_name("ovnlb")

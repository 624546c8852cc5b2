"""Services that ended although nobody stopped them. The lab has started them again."""

import warnings
from collections import Counter

from . import lab

_OURS = ("ovnlb ", "driver-agent ", "host-agent@")
_seen: Counter[str] = Counter()


def fresh() -> list[str]:
    """The crashes that no earlier call has returned."""
    new = Counter(lab.control("crashes").splitlines()) - _seen
    _seen.update(new)
    return list(new.elements())


def judge(crashes: list[str]) -> None:
    """A crash of ours is a failure. That of another project's service is only pointed out."""
    ours = [crash for crash in crashes if crash.startswith(_OURS)]
    for crash in crashes:
        if crash not in ours:
            warnings.warn(f"the lab restarted a service: {crash}")
    assert not ours, f"ovnlb crashed: {ours}"

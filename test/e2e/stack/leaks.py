"""A search for private keys."""

import base64
import os
from pathlib import Path

from cryptography.hazmat.primitives.serialization import PrivateFormat

from . import lab


def _in_base64(data):
    """However the data is aligned in something longer, the encoding holds one of these."""
    return [base64.b64encode(data[skip:][: (len(data) - 2) // 3 * 3]) for skip in range(3)]


class Search:
    """Knows a key as bytes, in hexadecimal, as PEM, and as PEM that was encoded once more."""

    def __init__(self, certificate):
        prime = certificate.key.private_numbers().p.to_bytes(128, "big")
        self._signs = [prime[:16], prime[:16].hex().encode()]
        for form in (PrivateFormat.PKCS8, PrivateFormat.TraditionalOpenSSL):
            line = certificate.key_pem(form).splitlines()[14]  # the earlier ones are public
            # JSON may escape a slash, and a URL a plus sign.
            self._signs += [max(line.replace(b"+", b"/").split(b"/"), key=len), *_in_base64(line)]

    def finds(self, data):
        return any(sign in data for sign in self._signs)

    def files(self):
        """Those that hold the key, of all that the lab has written to what stands for a disk."""
        mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
        # What the lab writes to its root is under "root", which is in memory only here.
        in_memory = {path for _, path, kind, *_ in mounts if kind == "tmpfs"}
        in_memory.discard(str(lab.DIRECTORY / "root"))
        found = []
        for directory, children, names in os.walk(lab.DIRECTORY):
            children[:] = [each for each in children if f"{directory}/{each}" not in in_memory]
            for path in (Path(directory, name) for name in names):
                if path.is_file() and not path.is_symlink() and self._is_in(path):
                    found.append(path)
        return found

    def _is_in(self, path):
        try:
            return self.finds(path.read_bytes())
        except FileNotFoundError:
            return False

"""TCP in fragments, which no ordinary client sends but any can."""

import random
import socket
import struct
import time

from .lab import SLOWNESS

_MORE_FRAGMENTS = 0x2000
_SYN, _SYN_ACK = 0x02, 0x12


def _checksum(data):
    return 0xFFFF - sum(struct.unpack(f"!{len(data) // 2}H", data)) % 0xFFFF


def is_accepted(way, port):
    """Send a SYN in two IPv4 fragments, and say whether a SYN-ACK comes back."""
    ends = socket.inet_aton(way.client.address()) + socket.inet_aton(way.address)
    source, number = random.randrange(61000, 65000), random.randrange(1, 65536)
    # Twenty bytes of options that do nothing make the segment long enough to split.
    syn = struct.pack("!HHIIBBHHH", source, port, 1, 0, 10 << 4, _SYN, 1024, 0, 0) + b"\1" * 20
    checksum = _checksum(ends + struct.pack("!HH", socket.IPPROTO_TCP, len(syn)) + syn)
    syn = syn[:16] + checksum.to_bytes(2, "big") + syn[18:]

    with way.client.socket(socket.AF_INET, "raw TCP") as raw:
        raw.setsockopt(socket.IPPROTO_IP, socket.IP_HDRINCL, 1)
        raw.connect((way.address, 0))
        for place, part in (_MORE_FRAGMENTS, syn[:24]), (24 // 8, syn[24:]):
            header = struct.pack("!BBHHHBBH", 0x45, 0, 0, number, place, 64, socket.IPPROTO_TCP, 0)
            raw.send(header + ends + part)
        deadline = time.monotonic() + SLOWNESS
        while (left := deadline - time.monotonic()) > 0:
            raw.settimeout(left)
            try:
                reply = struct.unpack_from("!20xHH9xB", raw.recv(100))
            except TimeoutError:
                break
            if reply == (port, source, _SYN_ACK):
                return True
    return False

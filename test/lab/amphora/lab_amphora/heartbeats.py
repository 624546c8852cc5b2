"""Sends each amphora's heartbeat to the health manager, for as long as its HAProxy answers."""

import itertools
import json
import socket
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from octavia.amphorae.backends.health_daemon import status_message
from octavia.amphorae.backends.utils.haproxy_query import HAProxyQuery
from octavia.common import config
from oslo_config import cfg

from .machine import HOME

_COLUMNS = {"tx": "bout", "rx": "bin", "totconns": "stot", "ereq": "ereq"}
_reported = Counter[tuple[object, ...]]()


def _heartbeat(home: Path, sequence: int) -> dict[str, Any]:
    listeners: dict[str, Any] = {}
    pools: dict[str, Any] = {}
    for path in home.glob("*.sock"):
        haproxy, pid = HAProxyQuery(str(path)), (home / "haproxy.pid").read_text()
        for row in haproxy.show_stat(object_type=1):
            stats = {"conns": int(row["scur"])}
            for name, column in _COLUMNS.items():
                key, total = (pid, row["pxname"], name), int(row[column])
                stats[name], _reported[key] = total - _reported[key], total
            listeners[row["pxname"]] = {"status": row["status"], "stats": stats}
        pools |= haproxy.get_pool_status()
    for path in home.glob("*.udp"):
        listeners[path.stem] = {"status": "OPEN", "stats": dict.fromkeys([*_COLUMNS, "conns"], 0)}
        for pool, members in json.loads(path.read_text()).items():
            states = dict.fromkeys(members, "no check")
            pools[f"{pool}:{path.stem}"] = {"status": "UP", "members": states}
    own = {"id": (home / "id").read_text(), "seq": sequence, "ver": 3}
    return own | {"listeners": listeners, "pools": pools}


config.register_cli_opts()
cfg.CONF(sys.argv[1:], project="octavia")
manager = cfg.CONF.health_manager
with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
    for sequence in itertools.count():
        homes = list(HOME.glob("*"))
        for home in homes:
            with suppress(Exception):  # The machine is being built, or is dead.
                message = _heartbeat(home, sequence)
                envelope = status_message.wrap_envelope(message, str(manager.heartbeat_key))
                sender.sendto(envelope, (manager.bind_ip, manager.bind_port))
        # Many amphorae are as slow as real ones, or the health manager would take the machine.
        time.sleep(min(2 + len(homes) / 10, manager.heartbeat_interval))

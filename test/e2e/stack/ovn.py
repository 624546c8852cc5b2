"""OVN's databases."""

import contextlib
import json
import os
import subprocess

from . import lab
from .waiting import eventually

_NORTHBOUND = ("OVN_Northbound", os.environ["OVN_NB_DB"])
_SOUTHBOUND = ("OVN_Southbound", os.environ["OVN_SB_DB"])


def nbctl(*arguments):
    return lab.run("ovn-nbctl", "--timeout=60", *arguments)


def forget_neighbour(address):
    """Make the routers ask for an address again."""
    find = "--bare", "--columns=_uuid", "find", "MAC_Binding", f'ip="{address}"'
    for row in lab.run("ovn-sbctl", *find).split():
        lab.run("ovn-sbctl", "--if-exists", "destroy", "MAC_Binding", row)


def settle():
    """Return once Open vSwitch has the flows for everything in the Northbound database."""
    nbctl("--wait=hv", "sync")


@contextlib.contextmanager
def global_option(name, value):
    """Set one of NB_Global's options for a while."""
    original = nbctl("--if-exists", "get", "NB_Global", ".", f"options:{name}").strip()
    nbctl("--wait=hv", "set", "NB_Global", ".", f"options:{name}={value}")
    try:
        yield
    finally:
        if original:
            nbctl("--wait=hv", "set", "NB_Global", ".", f"options:{name}={original}")
        else:
            nbctl("--wait=hv", "remove", "NB_Global", ".", "options", name)


@contextlib.contextmanager
def northd_paused():
    lab.run("ovn-appctl", "-t", "ovn-northd", "pause")
    try:
        yield
    finally:
        lab.run("ovn-appctl", "-t", "ovn-northd", "resume")


@contextlib.contextmanager
def lock_held_elsewhere():
    """Stand in for another controller, which holds the providers' lock and does nothing."""
    command = ["ovsdb-client", "steal", _NORTHBOUND[1], "neutron_ovn_octavia_event_lock"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as holder:
        try:
            assert json.loads(holder.stdout.readline()) == {"locked": True}
            yield
        finally:
            holder.kill()


def rows(balancer_id):
    return [row["_uuid"][1] for row in _rows(balancer_id)]


def versions(balancer_id: str) -> set[str]:
    """These change with every write to a load balancer's rows."""
    return {row["_version"][1] for row in _rows(balancer_id)}


def fronts(balancer_id):
    """The addresses and ports that a load balancer's rows serve."""
    return {front for row in _rows(balancer_id) for front, _ in row["vips"][1]}


def unconfirmed():
    """The load balancers whose rows hold something that Octavia may have rolled back."""
    found = _select("Load_Balancer", "name", "!=", "")
    return [row["name"] for row in found if "ovnlb:unconfirmed" in dict(row["external_ids"][1])]


def filters(balancer_id):
    owner = ["map", [["ovnlb:load_balancer", balancer_id]]]
    return [row["_uuid"][1] for row in _select("ACL", "external_ids", "includes", owner)]


def footprint(balancer_id):
    """A value that any write to a load balancer's rows, checks or attachments changes."""
    parts = []
    for row in _rows(balancer_id):
        kind, value = row["health_check"]
        for check in value if kind == "set" else [row["health_check"]]:
            parts += _select("Load_Balancer_Health_Check", "_uuid", "==", check)
        for table in ("Logical_Switch", "Logical_Router"):
            holders = _select(table, "load_balancer", "includes", row["_uuid"])
            parts.append(sorted(holder["name"] for holder in holders))
        parts.append(row["_version"])
    assert parts, f"{balancer_id} has no rows"
    return parts


def probed(port):
    """What OVN's probes of a backend port have found, by address. It is None before the first."""
    found = _select("Service_Monitor", "port", "==", port, database=_SOUTHBOUND)
    return {row["ip"]: _optional(row["status"]) for row in found}


def wait_for_probes(backends, version=4):
    """An unprobed member is ONLINE too, so Octavia alone does not show that probing works."""
    online = {backend.machine.address(version): "online" for backend in backends}
    eventually(lambda: probed(backends[0].port), online)


def _optional(column):
    """OVSDB spells a column that has no value as an empty set."""
    return None if column == ["set", []] else column


def _rows(balancer_id):
    return sorted(_select("Load_Balancer", "name", "==", balancer_id), key=lambda row: row["_uuid"])


def _select(table, *condition, database=_NORTHBOUND):
    """Rows in OVSDB's notation, with the _version that each write changes."""
    name, server = database
    query = json.dumps([name, {"op": "select", "table": table, "where": [condition]}])
    return json.loads(lab.run("ovsdb-client", "query", server, query))[0]["rows"]

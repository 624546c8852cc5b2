"""Who writes to Neutron and to OVN, as those servers log it."""

import contextlib
import re

from . import lab

_NEUTRON_WRITE = re.compile(r"\b(POST|PUT|DELETE) /v2\.0/\S+")
_OVSDB_WRITE = re.compile(
    r'\|tcp:(?P<peer>\S+): received request, method="transact"'
    r'.*"op":"(insert|update|mutate|delete)".*'
)
_HOST_CHECK = re.compile(
    r'params=\["OVN_Northbound",\{"mutations":\[\["nb_cfg","\+=",1\]\][^{}]*\}\]'
)


def _follow(service):
    log = (lab.DIRECTORY / f"log/{service}.log").open(errors="replace")
    log.seek(0, 2)
    return log


def _log_requests(level):
    for database in ("nb", "sb"):
        control = f"/run/lab/{database}.ctl"
        lab.run("ovs-appctl", "-t", control, "vlog/set", f"jsonrpc:console:{level}")


def _connections_of_others():
    """A connection that opens later counts as the daemon's, so that a reconnect hides nothing."""
    sockets = lab.run("ss", "-Htnp", "state", "established").splitlines()
    return {line.split()[2] for line in sockets if '"ovnlb"' not in line}


@contextlib.contextmanager
def watching():
    """Yield a function that returns the writes since its last call, even those without effect.

    Of Neutron's it returns everyone's, and of OVN's those of the daemon, except for the rises of
    nb_cfg with which it looks for dead hosts.
    """
    others = _connections_of_others()
    with _follow("neutron") as neutron, _follow("nb") as north, _follow("sb") as south:

        def writes():
            transactions = _OVSDB_WRITE.finditer(north.read() + south.read())
            transactions = [each for each in transactions if not _HOST_CHECK.search(each[0])]
            return {
                "neutron": [request[0] for request in _NEUTRON_WRITE.finditer(neutron.read())],
                "ovn": [request[0] for request in transactions if request["peer"] not in others],
            }

        _log_requests("dbg")
        try:
            yield writes
        finally:
            _log_requests("info")

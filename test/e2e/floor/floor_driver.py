"""A provider that only answers, so that `make latency` can show what Octavia itself takes.

It sends one status for each call, at once, and asks nothing of Neutron or OVN. It knows only the
calls that the benchmark makes, about one load balancer at a time.
"""

import threading
import uuid

from octavia_lib.api.drivers import driver_lib, exceptions, provider_base

_KINDS = {
    "loadbalancer": ("loadbalancers", "loadbalancer_id"),
    "listener": ("listeners", "listener_id"),
    "pool": ("pools", "pool_id"),
    "member": ("members", "member_id"),
    "health_monitor": ("healthmonitors", "healthmonitor_id"),
}
# The objects that Octavia locks when their children change.
_parents: dict[str, str] = {}


def _report(collection, ids, state):
    status = {kind: [{"id": id, "provisioning_status": "ACTIVE"}] for kind, id in _parents.items()}
    status[collection] = [{"id": id, "provisioning_status": state} for id in ids]

    def send():
        try:
            driver_lib.DriverLibrary().update_loadbalancer_status(status)
        except exceptions.UpdateStatusError:  # The status has beaten Octavia's commit.
            driver_lib.DriverLibrary().update_loadbalancer_status(status)

    threading.Thread(target=send).start()


def _answer(kind, verb):
    collection, key = _KINDS[kind]

    def method(self, model, *_):
        id = getattr(model, key)
        if verb == "delete":
            _parents.pop(collection, None)
        elif kind in ("loadbalancer", "listener", "pool"):
            _parents[collection] = id
        if kind == "loadbalancer" and verb == "create" and model.listeners:
            _parents["listeners"] = model.listeners[0].listener_id
            _parents["pools"] = model.pools[0].pool_id
        elif kind == "loadbalancer" and verb == "delete":
            _parents.clear()
        _report(collection, [id], "DELETED" if verb == "delete" else "ACTIVE")

    return method


class Driver(provider_base.ProviderDriver):
    def create_vip_port(self, loadbalancer_id, project_id, vip, additional_vips=None):
        return vip | {"vip_address": "192.0.2.1", "vip_port_id": str(uuid.uuid4())}, []

    def member_batch_update(self, pool_id, members):
        _report("members", [member.member_id for member in members], "ACTIVE")


for _kind in _KINDS:
    for _verb in ("create", "update", "delete"):
        setattr(Driver, f"{_kind}_{_verb}", _answer(_kind, _verb))

"""Takes Nova's place."""

import itertools
import uuid
from types import SimpleNamespace
from typing import Any

from octavia.common import clients
from octavia.compute.drivers.noop_driver.driver import NoopComputeDriver

from .machine import Machine

_chassis = itertools.cycle(["compute2", "compute1"])


def _neutron() -> Any:
    return clients.NeutronAuth.get_neutron_client()


class Compute(NoopComputeDriver):
    flavor_manager = SimpleNamespace(get=lambda _: SimpleNamespace(ram=1024))

    def build(self, name: str = "", **_: Any) -> str:
        compute_id = str(uuid.uuid4())
        Machine(compute_id).build(name.removeprefix("amphora-"), next(_chassis))
        return compute_id

    def delete(self, compute_id: str | None) -> None:
        if compute_id:
            Machine(compute_id).destroy()

    def attach_network_or_port(self, compute_id: str, port_id: str = "", **_: Any) -> Any:
        Machine(compute_id).attach(port_id)
        port = _neutron().update_port(port_id, device_id=compute_id)
        return SimpleNamespace(net_id=port.network_id, port_id=port_id, fixed_ips=port.fixed_ips)

    def detach_port(self, compute_id: str, port_id: str) -> None:
        Machine(compute_id).detach(port_id)
        _neutron().update_port(port_id, device_id="")

"""When nothing changes, the daemon writes nothing."""

import time

import pytest
from stack import daemon, writes
from stack.balancer import listener
from stack.waiting import eventually, served_by

NONE = {"neutron": [], "ovn": []}


@pytest.mark.slow
def test_floating_ips_on_vips_and_members_come_to_rest(cloud, make):
    """With distributed floating IPs, one member's has to be centralised and the other's not."""
    daemon.restart()
    routes = []
    for name, vip_floats in (("behind-public", True), ("behind-inner", False)):
        (backend,) = make.backends(cloud.front.machine(name, "compute2"))
        balancer = make.balancer(cloud.front, listener(80, [backend.member()], monitored=True))
        own = cloud.tenant.floating_ip(backend.machine.port["id"])["floating_ip_address"]
        routes += [(name, cloud.outside, own, backend.port), (name, cloud.near, balancer.vip)]
        if vip_floats:
            floating = cloud.tenant.floating_ip(balancer.vip_port)
            routes.append((name, cloud.outside, floating["floating_ip_address"]))
    for route in routes:
        served_by(*route)

    with writes.watching() as written:

        def written_during(seconds):
            time.sleep(seconds)
            return written()

        eventually(lambda: written_during(5), NONE, timeout=60)
        assert written_during(60) == NONE
        for route in routes:
            served_by(*route)

        # A deletion writes to both, which shows that the logs would have told.
        balancer.delete()
        assert all(written_during(1).values())

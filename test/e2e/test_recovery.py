"""What ovnlb missed, and what others broke or left behind, is put right unasked."""

import pytest
from stack import daemon, ovn
from stack.balancer import Balancer, listener
from stack.machine import SILENCE
from stack.rest import Refused, neutron
from stack.waiting import eventually, served_by


def test_changes_while_the_daemon_was_down(cloud, make):
    web1, web2 = make.backends(cloud.web1, cloud.web2)
    members = [web1.member(), web2.member()]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    floating = cloud.tenant.floating_ip(balancer.vip_port)
    address = floating["floating_ip_address"]
    web1.kill()
    eventually(lambda: balancer.health(80), {"pool": "DEGRADED", "web1": "ERROR", "web2": "ONLINE"})
    served_by("web2", cloud.outside, address)

    daemon.kill()
    try:
        web1.start()
        web2.kill()
        neutron.update(f"floatingips/{floating['id']}", port_id=None)
        probed = {cloud.web1.address(): "online", cloud.web2.address(): "offline"}
        eventually(lambda: ovn.probed(web1.port), probed)
        assert ovn.fronts(balancer.id) == {f"{balancer.vip}:80", f"{address}:80"}
    finally:
        daemon.restart()

    eventually(lambda: balancer.health(80), {"pool": "DEGRADED", "web1": "ONLINE", "web2": "ERROR"})
    eventually(lambda: ovn.fronts(balancer.id), {f"{balancer.vip}:80"})
    served_by("web1", cloud.near, balancer.vip)
    ovn.settle()
    assert cloud.outside.answers(address, 80) <= {SILENCE, "No route to host"}


def test_row_deleted_by_hand_is_back_within_30_seconds(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web1, cloud.web2)]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    (row,) = ovn.rows(balancer.id)

    ovn.nbctl("lb-del", row)

    eventually(lambda: ovn.fronts(balancer.id), {f"{balancer.vip}:80"}, timeout=30)
    ovn.settle()
    served_by("web1 web2", cloud.near, balancer.vip)


def test_vip_port_of_a_refused_create_is_collected(cloud, make):
    address = cloud.front.unused_address()
    graph = listener(80, [])
    del graph["default_pool"]["name"]  # Octavia objects only after it has asked for the port

    def ports():
        return neutron.get("ports", network_id=cloud.front.id, fixed_ips=f"ip_address={address}")

    with pytest.raises(Refused, match="^400"):
        Balancer.request(cloud.front, graph, vip_address=address)
    assert len(ports()) == 1

    eventually(ports, [], timeout=60, interval=0.5)
    assert make.balancer(cloud.front, vip_address=address).vip == address

"""The faults of OVN that docs/storage.md names are there with ovn-octavia-provider too.

Each trial passes while the fault is there. `make incumbent-trials` runs them.
"""

import contextlib

import pytest
from stack import bulk, daemon, flows, lab, ovn
from stack.balancer import listener
from stack.machine import SILENCE, Backend
from stack.rest import neutron
from stack.sctp import Peer
from stack.waiting import eventually, served_by
from stack.web import Way


@pytest.fixture(scope="module", autouse=True)
def incumbent():
    daemon.switch("installed")
    yield
    daemon.switch("checkout")


def test_large_reply_through_the_floating_ip_is_lost(cloud, make):
    (store,) = make.backends(cloud.web2, kind=bulk.Store)
    balancer = make.balancer(cloud.front, listener(53, [store.member()], "UDP"))
    inside, outside = Way(cloud.near, balancer.vip), cloud.way_from_outside(balancer)

    eventually(lambda: bulk.echo(inside, 53, 4000), 4000)
    eventually(lambda: bulk.echo(outside, 53, 1000), 1000)
    assert 4000 not in [bulk.echo(outside, 53, 4000) for _ in range(4)]


def test_busy_flows_stay_on_a_deleted_member(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web1, cloud.web2)]
    balancer = make.balancer(cloud.front, listener(80, members, "UDP"))

    with flows.busy("web2", Way(cloud.near, balancer.vip)) as last_answers:
        balancer.remove(balancer.member(80, "web2", "UDP"))
        ovn.settle()
        eventually(lambda: cloud.near.answers(balancer.vip, 80, "UDP"), {"web1"})
        assert "web2" in last_answers()


def test_draining_cuts_an_association_through_the_floating_ip(cloud, make):
    with (
        contextlib.closing(Peer.inside(cloud.front, "sctp1", "compute1")) as server,
        contextlib.closing(Peer.outside("sctp-out", "compute2", "203.0.113.254")) as client,
    ):
        assert server.do("serve", server.address(), 7000) is None
        members = [Backend(machine, 7000).member() for machine in (server, cloud.web2)]
        balancer = make.balancer(cloud.front, listener(80, members[:1], "SCTP"))
        address = cloud.way_from_outside(balancer).address
        eventually(lambda: set(client.tally(address, 80, count=1)), {"sctp1"})
        association = client.associate("sctp1", address)
        balancer.add(f"{balancer.pool(80, 'SCTP')}/members", **members[1])  # so that the key stays

        balancer.update(balancer.member(80, "sctp1", "SCTP"), admin_state_up=False)

        ovn.settle()
        eventually(lambda: client.do("ask", association, 2 * lab.SLOWNESS), SILENCE)


def interface(network):
    """The router's port in a network's IPv4 subnet."""
    ports = neutron.get("ports", network_id=network.id, device_owner="network:router_interface")
    return next(port["id"] for port in ports if ":" not in port["fixed_ips"][0]["ip_address"])


def test_vlan_that_is_routed_at_the_gateway_needs_an_option(vlan_cloud, make):
    """Neutron routes there without distributed floating IPs, or if the router has Geneve too."""
    members = [backend.member() for backend in make.backends(vlan_cloud.web1)]
    balancer = make.balancer(vlan_cloud.front, listener(80, members))
    served_by("web1", vlan_cloud.near, balancer.vip)
    change = ["--wait=hv", "set", "Logical_Router_Port", f"lrp-{interface(vlan_cloud.front)}"]

    ovn.nbctl(*change, "options:reside-on-redirect-chassis=true")
    try:
        eventually(lambda: vlan_cloud.near.ask(balancer.vip, 80), SILENCE, timeout=5)
        with ovn.global_option("use_ct_inv_match", "false"):
            eventually(lambda: vlan_cloud.near.ask(balancer.vip, 80), "web1", timeout=5)
    finally:
        ovn.nbctl(*change, "options:reside-on-redirect-chassis=false")

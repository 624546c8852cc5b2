"""`ovnlb explain` names the cause of lost traffic, and no other."""

import json
import shlex

import pytest
from stack import daemon, hazards, lab, ovn
from stack.balancer import listener
from stack.machine import SILENCE, Backend, Machine
from stack.rest import neutron
from stack.waiting import eventually, served_by


def explain(balancer, backend):
    members = json.loads(daemon.command("explain", "--json", balancer.id))["members"]
    (member,) = [m for m in members if m["endpoint"].startswith(backend.machine.address() + ":")]
    return member


def assert_cause(balancer, backend, cause):
    """Return the explanation, once it has this obstacle alone."""
    eventually(lambda: len(explain(balancer, backend)["obstacles"]), 1)
    member = explain(balancer, backend)
    assert cause in member["obstacles"][0], member
    return member


def serve(cloud, make, *machines, network=None, monitored=False, **fields):
    backends = make.backends(*machines)
    entry = listener(80, [backend.member() for backend in backends], monitored=monitored)
    return make.balancer(network or cloud.front, entry, **fields), *backends


def test_healthy_member_lists_what_was_checked(cloud, make):
    balancer, web1 = serve(cloud, make, cloud.web1, monitored=True)
    ovn.wait_for_probes([web1])
    eventually(lambda: explain(balancer, web1)["notes"], [])
    text = daemon.command("explain", balancer.id)
    assert "gets its share" in text
    for subject in "its port", "its host", "its probe", "router", "ovn-northd", "security groups":
        assert subject in text.partition("checked:")[2]


def test_security_group_is_named_with_the_command_that_mends_it(cloud, make):
    group = cloud.tenant.create("security-groups", name="closed")["id"]
    guarded = cloud.front.machine("guarded", security_groups=[group])
    balancer, backend = serve(cloud, make, guarded)
    assert cloud.near.ask(balancer.vip, 80) == SILENCE
    assert not assert_cause(balancer, backend, group).get("partial")

    # This was enough behind an amphora.
    rule = {"direction": "ingress", "protocol": "tcp", "remote_ip_prefix": cloud.front.cidr()}
    cloud.tenant.create("security-group-rules", security_group_id=group, **rule)
    floating_ip = cloud.tenant.floating_ip(balancer.vip_port)["floating_ip_address"]
    served_by("guarded", cloud.near, balancer.vip)
    eventually(lambda: len(ovn.fronts(balancer.id)), 2)
    ovn.settle()
    assert cloud.outside.ask(floating_ip, 80) == SILENCE
    member = assert_cause(balancer, backend, "clients outside")
    assert member["partial"] and group in member["obstacles"][0]

    (command,) = member["remedies"]
    lab.run(*shlex.split(command))
    served_by("guarded", cloud.outside, floating_ip)
    assert explain(balancer, backend)["obstacles"] == []


def test_vip_without_a_router(cloud, make):
    island = cloud.tenant.network("10.0.40.0/24")
    balancer, backend = serve(cloud, make, island.machine("islander"), network=island)
    assert_cause(balancer, backend, "has no router")


def test_server_that_is_off(cloud, make):
    groups = [cloud.tenant.open_group]
    port = cloud.tenant.create("ports", network_id=cloud.front.id, security_groups=groups)
    off = Backend(Machine("off", port), 80)
    balancer = make.balancer(cloud.front, listener(80, [off.member()], monitored=True))
    assert assert_cause(balancer, off, "is down")["notes"] == []


def test_dead_host(cloud, make):
    daemon.restart(host_check_interval=4)
    balancer, web1, web2 = serve(cloud, make, cloud.web1, cloud.web2, monitored=True)
    ovn.wait_for_probes([web1, web2])
    with hazards.killed("controller@compute2"):
        assert_cause(balancer, web2, "its host compute2 has stopped answering")
        assert explain(balancer, web1)["obstacles"] == []
    daemon.restart()


def test_stopped_northd(cloud, make):
    web1, web2 = make.backends(cloud.web1, cloud.web2)
    balancer = make.balancer(cloud.front, listener(80, [web1.member()]))
    with hazards.killed("northd"):
        balancer.add(f"{balancer.pool(80)}/members", **web2.member())
        assert cloud.near.answers(balancer.vip, 80, timeout=5) == {"web1"}
        assert_cause(balancer, web2, "ovn-northd is stopped or stalled")
    assert explain(balancer, web2)["obstacles"] == []


def test_port_that_nothing_checks(cloud, make):
    bare = cloud.front.unsecured_machine("unchecked")
    balancer, backend = serve(cloud, make, bare, monitored=True)
    if bare.address() in lab.run("ovn-nbctl", "lsp-get-addresses", bare.port["id"]):
        pytest.skip("this Neutron tells OVN the addresses of such a port")
    member = explain(balancer, backend)
    assert member["obstacles"] == []
    assert [note.partition(",")[0] for note in member["notes"]] == ["nothing checks it"]


def test_vip_port_that_answers_arp(cloud, make):
    """ovnlb clears the owner of its own VIP ports, but does not change a user's."""
    port = cloud.tenant.create("ports", network_id=cloud.front.id, device_owner="someone")
    balancer, web1 = serve(cloud, make, cloud.web1, vip_port_id=port["id"])
    with ovn.global_option("ignore_lsp_down", "true"):
        assert cloud.near.ask(balancer.vip, 80) == SILENCE
        assert assert_cause(balancer, web1, "answers ARP for the VIP")["partial"]


def test_member_on_the_provider_network(cloud, make):
    """No packet is sent, since one can abort the connection tracker of Open vSwitch 3.1."""
    port = neutron.create("ports", network_id=cloud.public, port_security_enabled=False)
    lab.control("plug", "exposed", port["id"])
    exposed = Backend(Machine("exposed", port), 80)
    balancer = make.balancer(cloud.front, listener(80, [exposed.member()]))
    cloud.tenant.floating_ip(balancer.vip_port)
    assert assert_cause(balancer, exposed, "it is on the provider network")["partial"]
    lab.control("unplug", "exposed")

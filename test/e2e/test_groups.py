"""The security group of the proxies' ports, whatever new groups are like in a cloud."""

import contextlib

import pytest
from stack import daemon, graph, proxies
from stack.rest import Refused, keystone, neutron
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")
NAME = "ovnlb-proxies"
TEMPLATE = "default-security-group-rules"


def groups():
    return neutron.get("security-groups", name=NAME)


def rules():
    found = [rule for group in groups() for rule in group["security_group_rules"]]
    return sorted((rule["direction"], rule["protocol"] or "any") for rule in found)


ADMITTED = ["icmp", "ipv6-icmp", *2 * ["tcp", "udp", "sctp", "vrrp"]]
NEEDED = [("egress", "any")] * 2 + [("ingress", protocol) for protocol in sorted(ADMITTED)]


@contextlib.contextmanager
def new_groups_have_no_rules():
    try:
        template = neutron.get(TEMPLATE, used_in_non_default_sg=True)
    except Refused:
        pytest.skip("this Neutron has no template for groups")
    for rule in template:
        neutron.delete(f"{TEMPLATE}/{rule['id']}")
    try:
        yield
    finally:
        for rule in template:
            kept = ("direction", "ethertype", "used_in_default_sg", "used_in_non_default_sg")
            neutron.create(TEMPLATE, **{field: rule[field] for field in kept})


def serve(cloud, make):
    web = graph.pool("web", make.sites(cloud.web1, cloud.far))
    balancer = make.balancer(cloud.front, graph.http(80, web), provider="ovnlb")
    way = Way(cloud.near, balancer.vip)
    way.served_by("web1 far", 80)
    return balancer, way


def test_proxies_serve_where_new_groups_have_no_egress_rules(cloud, make):
    eventually(groups, [])
    with new_groups_have_no_rules():
        serve(cloud, make)
    assert rules() == NEEDED


def test_stateless_group_with_only_tcp_is_replaced_under_running_proxies(cloud, make):
    balancer, way = serve(cloud, make)
    proxies.await_serving(balancer, 2)
    daemon.kill()
    (mended,), ports = groups(), [port["id"] for port in proxies.ports()]
    (service,) = keystone.get("projects", name="service")
    old = neutron.create("security-groups", name=NAME, project_id=service["id"], stateful=False)
    rule = {"direction": "ingress", "protocol": "tcp", "project_id": service["id"]}
    neutron.create("security-group-rules", security_group_id=old["id"], **rule)
    for port in ports:
        neutron.update(f"ports/{port}", security_groups=[old["id"]])
    neutron.delete(f"security-groups/{mended['id']}")

    daemon.restart_unchanged()

    eventually(lambda: [group["stateful"] for group in groups()], [True], timeout=60)
    assert rules() == NEEDED
    way.served_by("web1 far", 80)
    assert sorted(port["id"] for port in proxies.ports()) == sorted(ports)


def test_group_without_icmp_is_mended_when_a_daemon_starts(cloud, make):
    _, way = serve(cloud, make)
    daemon.kill()
    (group,) = groups()
    for rule in group["security_group_rules"]:
        if "icmp" in (rule["protocol"] or ""):
            neutron.delete(f"security-group-rules/{rule['id']}")

    daemon.restart_unchanged()

    eventually(rules, NEEDED)
    assert [each["id"] for each in groups()] == [group["id"]]
    way.served_by("web1 far", 80)

"""The calls that openstack-cloud-controller-manager makes for Services of type LoadBalancer.

They were recorded from its source of mid-2026 against kube-apiserver 1.34, with
lb-provider=ovnlb, create-monitor=true and manage-security-groups=true.
Only names, addresses and ports differ here.
"""

import contextlib
import random
from typing import Any

import pytest
from conftest import Cloud, Owner
from stack import agents, ovn
from stack.agents import HealthPort
from stack.balancer import Balancer
from stack.machine import SILENCE, Backend
from stack.rest import id_of
from stack.waiting import eventually, served_by

pytestmark = pytest.mark.usefixtures("host_agents")
HEALTH_CHECK_NODE_PORT = 32000
TIMING = {"delay": 5, "timeout": 3, "max_retries": 1, "max_retries_down": 3}
LOCAL = {"type": "HTTP", "url_path": "/healthz", "http_method": "GET", "expected_codes": "200"}


def service_port(protocol: str, members: list[Any], monitor: dict[str, str], source: str) -> Any:
    return {
        "name": f"listener_{protocol}",
        "protocol": protocol,
        "protocol_port": 80,
        "allowed_cidrs": [source],
        "connection_limit": -1,
        "tags": ["kube_service"],
        "timeout_client_data": 50000,
        "timeout_member_connect": 5000,
        "timeout_member_data": 50000,
        "timeout_tcp_inspect": 0,
        "default_pool": {
            "name": f"pool_{protocol}",
            "protocol": protocol,
            "lb_algorithm": "ROUND_ROBIN",
            "members": members,
            "healthmonitor": TIMING | monitor,
        },
    }


def create(cloud: Cloud, make: Owner, *ports: Any) -> tuple[Balancer, str]:
    agents.await_live(*agents.HOSTS)  # An earlier test may just have restarted the daemon.
    balancer = make.balancer(cloud.front, *ports, provider="ovnlb", tags=["kube_service"])
    return balancer, cloud.tenant.floating_ip(balancer.vip_port)["floating_ip_address"]


def test_default_service_with_source_ranges_and_a_node_removed(cloud: Cloud, make: Owner) -> None:
    members = [node.member() for node in make.backends(cloud.web1, cloud.web2, cloud.web3)]
    port = service_port("TCP", members, {"type": "TCP"}, "0.0.0.0/0")
    balancer, address = create(cloud, make, port)
    served_by("web1 web2 web3", cloud.outside, address)
    assert ovn.filters(balancer.id) == []

    balancer.update(balancer.listener(80), allowed_cidrs=["192.0.2.0/24"])
    served_by(SILENCE, cloud.outside, address)
    balancer.update(balancer.listener(80), allowed_cidrs=["203.0.113.1/32"])
    served_by("web1 web2 web3", cloud.outside, address)

    balancer.set_members(balancer.pool(80), members[:2])
    served_by("web1 web2", cloud.outside, address)


def test_local_traffic_policy_over_tcp_and_udp(cloud: Cloud, make: Owner) -> None:
    nodes: list[Backend] = make.backends(cloud.web1, cloud.web2, cloud.web3)
    members = [node.member(monitor_port=HEALTH_CHECK_NODE_PORT) for node in nodes]
    protocols = ("TCP", "UDP")
    with contextlib.ExitStack() as running:
        for node in nodes:
            kube_proxy = HealthPort(node.machine, HEALTH_CHECK_NODE_PORT)
            running.callback(kube_proxy.close)
            kube_proxy.status = 503 if node.machine is cloud.web2 else 200  # web2 has no pod
        ports = [service_port(protocol, members, LOCAL, "0.0.0.0/0") for protocol in protocols]
        balancer, address = create(cloud, make, *ports)

        for protocol in protocols:
            eventually(lambda: balancer.health(80, protocol)["web2"], "ERROR", timeout=60)
            served_by("web1 web3", cloud.outside, address, 80, protocol)
        for protocol in protocols:
            balancer.set_members(balancer.pool(80, protocol), members[:2])
            served_by("web1", cloud.outside, address, 80, protocol)


# For each annotation: the field, and its values without the annotation and with it.
ANNOTATIONS = {
    "connection-limit": ("connection_limit", -1, 100),
    "timeout-client-data": ("timeout_client_data", 50000, 3000),
    "timeout-member-connect": ("timeout_member_connect", 5000, 1000),
    "timeout-member-data": ("timeout_member_data", 50000, 3000),
    "timeout-tcp-inspect": ("timeout_tcp_inspect", 0, 10),
    "lb-method": ("lb_algorithm", "ROUND_ROBIN", "LEAST_CONNECTIONS"),
    "proxy-protocol": ("protocol", "TCP", "PROXY"),
}


@pytest.mark.slow
def test_annotations_come_and_go_in_any_order(cloud: Cloud, make: Owner) -> None:
    """The controller manager opens node ports only to their subnet, and has a pool for PROXY."""
    group = cloud.tenant.create("security-groups", name="lb-sg")["id"]
    rule = {"direction": "ingress", "protocol": "tcp", "remote_ip_prefix": cloud.front.cidr()}
    cloud.tenant.create("security-group-rules", security_group_id=group, **rule)
    node = cloud.front.machine("node", "compute2", security_groups=[group])
    members = [backend.member() for backend in make.backends(node)]
    port = service_port("TCP", members, {"type": "TCP"}, "0.0.0.0/0")
    balancer, address = create(cloud, make, port)
    fields = {field: without for field, without, _ in ANNOTATIONS.values()}
    dice, names = random.Random(1), list(ANNOTATIONS)
    for name in names + dice.sample(names, len(names)):
        field, without, annotated = ANNOTATIONS[name]
        fields[field] = annotated if fields[field] == without else without
        if name == "proxy-protocol":
            balancer.remove(balancer.pool(80))
            own = {key: fields[key] for key in ("protocol", "lb_algorithm")}
            pool = balancer.add("pools", listener_id=id_of(balancer.listener(80)), **own)
            balancer.set_members(pool, members)
            balancer.add("healthmonitors", pool_id=id_of(pool), type="TCP", **TIMING)
        else:
            path = balancer.pool(80) if name == "lb-method" else balancer.listener(80)
            balancer.update(path, **{field: fields[field]})
        served_by("node", cloud.outside, address)

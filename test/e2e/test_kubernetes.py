"""The calls that openstack-cloud-controller-manager makes for Services of type LoadBalancer.

They were recorded from its source of mid-2026 against kube-apiserver 1.34, with only
lb-provider=ovnlb and create-monitor=true. Only names, addresses and ports differ here.
"""

import contextlib
from typing import Any

from conftest import Cloud, Owner
from stack import agents, ovn
from stack.agents import HealthPort
from stack.balancer import Balancer
from stack.machine import SILENCE, Backend
from stack.waiting import eventually, served_by

HEALTH_CHECK_NODE_PORT = 32000
LOCAL = {"type": "HTTP", "url_path": "/healthz", "http_method": "GET", "expected_codes": "200"}


def service_port(protocol: str, members: list[Any], monitor: dict[str, str], source: str) -> Any:
    timing = {"delay": 5, "timeout": 3, "max_retries": 1, "max_retries_down": 3}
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
            "healthmonitor": timing | monitor,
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

"""On the userspace datapath, a load balancer within one VLAN network needs no setting of OVN's."""

from stack import daemon, ovn
from stack.balancer import listener
from stack.waiting import served_by


def test_clients_are_served_before_and_after_a_sync(vlan_cloud, make):
    cloud = vlan_cloud
    backends = make.backends(cloud.web1, cloud.web2)
    members = [backend.member() for backend in backends]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    floating_ip = cloud.tenant.floating_ip(balancer.vip_port)["floating_ip_address"]
    routes = [(cloud.near, balancer.vip), (cloud.web3, balancer.vip), (cloud.outside, floating_ip)]
    ovn.wait_for_probes(backends)
    for route in routes:
        served_by("web1 web2", *route)

    daemon.command("sync", balancer.id)

    ovn.settle()
    for route in routes:
        served_by("web1 web2", *route)

"""From Debian's ovn-octavia-provider to ovnlb and back, under traffic, on Geneve and on VLANs."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from stack import daemon, lab, ovn
from stack.balancer import Balancer, listener, monitor, query
from stack.machine import traffic
from stack.rest import id_of, octavia
from stack.waiting import eventually, served_by


@pytest.fixture
def incumbent(any_cloud, tmp_path):
    """ovnlb is to start as an operator would first run it: without a journal."""
    daemon.switch("installed")
    daemon.configure(state_dir=tmp_path)
    yield
    daemon.configure()
    daemon.switch("checkout")


def leave_pending(network, *listeners):
    """Kill the incumbent after Octavia has committed a create, and before it hears the outcome."""
    name = uuid.uuid4().hex
    lab.control("stop", "driver-agent", "KILL")
    with ThreadPoolExecutor(1) as pool:
        # The incumbent holds the reply back for as long as it cannot report.
        pool.submit(Balancer.request, network, *listeners, name=name)
        status = "select provisioning_status from load_balancer where name = %(name)s"
        eventually(lambda: query(status, name=name), [("PENDING_CREATE",)])
        lab.control("stop", "octavia-api", "KILL")
    return name


def start_probing(balancer, *backends):
    balancer.add("healthmonitors", pool_id=id_of(balancer.pool(80)), **monitor())
    ovn.settle()
    for backend in backends:
        backend.machine.forget_neighbours()
    ovn.wait_for_probes(backends)


def stored_state(balancers):
    return [ovn.footprint(balancer.id) for balancer in balancers]


def test_takeover_and_return(any_cloud, make, incumbent):
    cloud = any_cloud
    web1, web2, web3, far = make.backends(cloud.web1, cloud.web2, cloud.web3, cloud.far)
    idle, doomed = make.backends(cloud.web1, cloud.web2)
    plain = make.balancer(
        cloud.front,
        listener(80, [web1.member(), far.member()]),
        listener(53, [web1.member(), web2.member()], "UDP"),
    )
    floating_ip = cloud.tenant.floating_ip(plain.vip_port)["floating_ip_address"]
    monitored = make.balancer(cloud.front, listener(80, [web1.member(), web2.member()]))
    witness = make.balancer(cloud.front, listener(80, [idle.member(), doomed.member()]))
    cloud.front.add_metadata_port()
    # A network's first probes can fail ("Probes" in the lab's README). The witness takes those,
    # or the incumbent could leave an ERROR in the healthy rows that ovnlb would have to correct.
    start_probing(witness, idle, doomed)
    start_probing(monitored, web1, web2)
    served_by("web1 far", cloud.outside, floating_ip)
    served_by("web1 web2", cloud.near, monitored.vip)
    routes = [
        (cloud.near, plain.vip, 80, "TCP"),
        (cloud.near, plain.vip, 53, "UDP"),
        (cloud.outside, floating_ip, 80, "TCP"),
        (cloud.far, monitored.vip, 80, "TCP"),
        (cloud.web3, monitored.vip, 80, "TCP"),
    ]

    with traffic(routes, timeout=5) as answers:
        name = leave_pending(cloud.front, listener(80, [web3.member()]))
        before = stored_state([plain, monitored])
        daemon.switch("checkout")

        # Once ovnlb has both swept and followed health, it has seen every row.
        (shown,) = octavia.get("loadbalancers", name=name)
        stuck = Balancer(shown)
        stuck.settle()
        served_by("web3", cloud.near, stuck.vip)
        eventually(lambda: witness.health(80)["web2"], "ONLINE")
        doomed.kill()
        eventually(lambda: witness.health(80)["web2"], "ERROR")
        assert stored_state([plain, monitored]) == before

        daemon.command("sync")
        ovn.settle()
        served_by("web1 far", cloud.near, plain.vip)
        served_by("web1 web2", cloud.near, monitored.vip)

        for balancer in (plain, monitored):
            balancer.add(f"{balancer.pool(80)}/members", **web3.member())
        served_by("web1 web3 far", cloud.outside, floating_ip)
        served_by("web1 web2 web3", cloud.near, monitored.vip)

        daemon.switch("installed")
        plain.add(f"{plain.pool(80)}/members", **web2.member())
        monitored.remove(monitored.member(80, "web3"))
        served_by("web1 web2 web3 far", cloud.outside, floating_ip)
        served_by("web1 web2", cloud.near, monitored.vip)
        stuck.delete()

    print(answers)
    assert set(answers) == {"web1", "web2", "web3", "far"}, answers

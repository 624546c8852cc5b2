"""What Octavia's database loses goes on serving."""

import pytest
from stack import daemon, graph, hazards, ovn
from stack.balancer import listener
from stack.machine import traffic
from stack.rest import neutron
from stack.waiting import eventually, served_by
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")
CHILDREN = ("listener", "pool", "member", "health_monitor")


@pytest.mark.parametrize("tables", [("load_balancer", "vip", *CHILDREN), CHILDREN], ids=len)
def test_forgotten_objects_go_on_serving(cloud, make, tables):
    daemon.restart(pending_grace=20)
    web = graph.pool("web", make.sites(cloud.web2))
    proxied = make.balancer(cloud.front, graph.http(80, web), provider="ovnlb")
    members = [backend.member() for backend in make.backends(cloud.web1)]
    plain = make.balancer(cloud.front, listener(80, members, monitored=True))
    served_by("web1", cloud.near, plain.vip)
    Way(cloud.near, proxied.vip).served_by("web2", 80)
    eventually(ovn.unconfirmed, [])
    ports = {port["id"] for port in neutron.get("ports")}

    with traffic([(cloud.near, plain.vip, 80, "TCP")], timeout=5) as answers:
        with hazards.octavia_forgets(*tables):
            for balancer in (plain, proxied):
                eventually(lambda: "wait for a sync" in daemon.command("status", balancer.id), True)
            assert daemon.holds_removals()
            assert plain.vip in daemon.command("sync", "--dry-run")
            assert Way(cloud.near, proxied.vip).outcomes(80) == {"web2"}
        eventually(daemon.holds_removals, False)

    assert set(answers) == {"web1"}, answers
    assert ports <= {port["id"] for port in neutron.get("ports")}
    assert plain.unsettled() + proxied.unsettled() == []

"""The rows through which OVN probes."""

from . import ovn
from .balancer import monitor
from .machine import traffic
from .rest import id_of, neutron
from .waiting import eventually


def column(table, name, *conditions):
    return ovn.nbctl("--bare", f"--columns={name}", "find", table, *conditions).split()


def auxiliary_rows(balancer_id=""):
    names = column("Load_Balancer", "name")
    return sorted(name for name in names if name.startswith(f"ovnlb-{balancer_id}"))


def is_enforced(balancer):
    """Whether OVN itself skips failed members, as it does once a monitor's trial is over."""
    return bool(column("Load_Balancer", "health_check", f"name={balancer.id}"))


def add_monitor(balancer, **settings):
    fields = monitor() | settings
    return balancer.add("healthmonitors", pool_id=id_of(balancer.pool(80)), **fields)


def make_probe_port(network):
    """The race in the lab's README needs the port's flows to be there before the first probe."""
    subnet_id = network.subnets[4]["id"]
    neutron.create(
        "ports",
        name=f"ovn-lb-hm-{subnet_id}",
        device_id=f"ovn-lb-hm-{subnet_id}",
        device_owner="ovn-lb-hm:distributed",
        network_id=network.id,
        project_id=network.tenant.id,
        fixed_ips=[{"subnet_id": subnet_id}],
        port_security_enabled=False,
    )
    ovn.settle()


def answers_while_adding_monitor(balancer, client, backends, **settings):
    """Send requests until the monitor is in force and every chassis knows it."""
    with traffic([(client, balancer.vip, 80, "TCP")], timeout=3) as answers:
        add_monitor(balancer, **settings)
        eventually(lambda: is_enforced(balancer), True, timeout=60)
        online = {backend.machine.address(): "online" for backend in backends}
        eventually(lambda: ovn.probed(backends[0].port), online, timeout=90, interval=0.3)
        ovn.settle()
    return answers

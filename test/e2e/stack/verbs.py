"""A load balancer's whole life, one API call at a time."""

import contextlib
import time

from .balancer import Balancer, monitor
from .rest import id_of


def every_verb(network, first, second, kind_of_balancer=Balancer, after=lambda *_: None):
    """Return how long each verb took to end ACTIVE or DELETED, given two members."""
    seconds = {}

    @contextlib.contextmanager
    def timed(verb):
        started = time.monotonic()
        yield
        seconds[verb] = time.monotonic() - started
        after(verb, balancer)

    with timed("load balancer create"):
        balancer = kind_of_balancer.request(network)
        balancer.settle()
    with timed("listener create"):
        listener = balancer.add(
            "listeners", loadbalancer_id=balancer.id, protocol="TCP", protocol_port=80
        )
    with timed("pool create"):
        pool = balancer.add(
            "pools", listener_id=id_of(listener), protocol="TCP", lb_algorithm="SOURCE_IP_PORT"
        )
    with timed("member create"):
        member = balancer.add(f"{pool}/members", **first)
    with timed("member batch update"):
        balancer.set_members(pool, [first, second])
    with timed("monitor create"):
        health_monitor = balancer.add("healthmonitors", pool_id=id_of(pool), **monitor())
    with timed("monitor update"):
        balancer.update(health_monitor, delay=2)
    with timed("monitor delete"):
        balancer.remove(health_monitor)
    children = {"member": member, "pool": pool, "listener": listener}
    for kind, path in (children | {"load balancer": balancer.path}).items():
        with timed(f"{kind} update"):
            balancer.update(path, admin_state_up=False)
        with timed(f"{kind} delete"):
            balancer.remove(path)
    return seconds

"""Weights, backup members, failover and ROUND_ROBIN."""

import pytest
from stack.balancer import listener, query
from stack.rest import octavia
from stack.waiting import eventually, served_by


def share(client, balancer, name):
    """Out of 1,000 connections, 0.08 is over five standard deviations of any share."""
    tally = client.tally(balancer.vip, 80, count=1000)
    return pytest.approx(tally[name] / tally.total(), abs=0.08)


def test_traffic_follows_weights(cloud, make):
    web1, web2 = make.backends(cloud.web1, cloud.web2)
    members = [web1.member(weight=150), web2.member(weight=50)]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    served_by("web1 web2", cloud.near, balancer.vip)
    assert share(cloud.near, balancer, "web1") == 0.75

    balancer.update(balancer.member(80, "web1"), weight=0)

    served_by("web2", cloud.near, balancer.vip)
    eventually(lambda: balancer.health(80)["web1"], "DRAINING")


def test_backup_serves_only_while_no_primary_can(cloud, make):
    web1, web2, web3 = make.backends(cloud.web1, cloud.web2, cloud.web3)
    members = [web1.member(), web2.member(), web3.member(backup=True)]
    balancer = make.balancer(cloud.front, listener(80, members, monitored=True))
    served_by("web1 web2", cloud.near, balancer.vip)

    web1.kill()
    eventually(lambda: balancer.health(80)["web1"], "ERROR")
    served_by("web2", cloud.near, balancer.vip)

    balancer.update(balancer.member(80, "web2"), admin_state_up=False)
    served_by("web3", cloud.near, balancer.vip)

    web1.start()
    served_by("web1", cloud.near, balancer.vip)


def test_failover_repairs_from_octavia_even_out_of_error(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web1, cloud.web2)]
    balancer = make.balancer(cloud.front, listener(80, members))
    served_by("web1 web2", cloud.near, balancer.vip)
    fail = "update load_balancer set provisioning_status = 'ERROR' where id = %(id)s"
    query(fail, id=balancer.id)
    balancer.disable_unannounced(80, "web2")

    balancer.fail_over()

    assert octavia.get(balancer.path)["provisioning_status"] == "ACTIVE"
    served_by("web1", cloud.near, balancer.vip)


def test_round_robin_spreads_evenly(cloud, make):
    members = [backend.member() for backend in make.backends(cloud.web1, cloud.web2)]
    balancer = make.balancer(cloud.front, listener(80, members, algorithm="ROUND_ROBIN"))

    served_by("web1 web2", cloud.near, balancer.vip)
    assert share(cloud.near, balancer, "web1") == 0.5

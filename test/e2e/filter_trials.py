"""Counts the flows of the largest source filters. `make trials` runs this in a lab of its own.

The count grows with the router's networks, which other trials add to. It also leaves Open vSwitch
with gigabytes of memory, and too slow for the trials that measure time.
"""

import os
import random
import re
from ipaddress import ip_network

import pytest
from stack import lab, ovn
from stack.balancer import listener
from stack.machine import SILENCE
from stack.waiting import served_by


def _flows(chassis):
    totals = lab.run(os.environ["LAB_SH"], "on", chassis, "ovs-ofctl", "dump-aggregate", "br-int")
    return int(re.search(r"flow_count=(\d+)", totals)[1])


@pytest.mark.parametrize("version", [4, 6])
def test_largest_filter(cloud, make, version):
    """Ten listeners each allow 100 scattered hosts. Only the first allows the near client."""
    (backend,) = make.backends(cloud.web1)
    dice = random.Random(1)
    size = {4: 4, 6: 16}[version]
    lists = [[str(ip_network(dice.randbytes(size))) for _ in range(100)] for _ in range(10)]
    lists[0][0] = str(ip_network(cloud.near.address(version)))
    listeners = [
        listener(80 + i, [backend.member(version)], allowed_cidrs=cidrs)
        for i, cidrs in enumerate(lists)
    ]
    ovn.settle()
    before = {chassis: _flows(chassis) for chassis in ("compute1", "compute2", "gateway")}

    balancer = make.balancer(cloud.front, *listeners, version=version)

    ovn.settle()
    print({chassis: (count, _flows(chassis)) for chassis, count in before.items()})
    served_by("web1", cloud.near, balancer.vip)
    assert cloud.near.ask(balancer.vip, 81) == SILENCE
    assert cloud.far.ask(balancer.vip, 80) == SILENCE

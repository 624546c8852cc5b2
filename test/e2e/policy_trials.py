"""Makes a listener with many L7 policies in one call, changes it, and deletes it.

Octavia loads the whole load balancer for the status of each policy and each rule, so
its time grows with the square of their number. POLICIES sets that number: see docs/http.md.
"""

import contextlib
import os
import time

import pytest
from stack.balancer import Balancer, query
from stack.graph import http, in_order, pool, rule
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")

POLICIES = int(os.environ.get("POLICIES", 130))
PATIENCE = 300 + POLICIES**2 / 30


@contextlib.contextmanager
def timed(step):
    began = time.monotonic()
    yield
    print(f"{POLICIES} policies, {step}: {time.monotonic() - began:.0f} s")


def settle(balancer):
    eventually(balancer.unsettled, [], timeout=PATIENCE, interval=1)


def test_many_policies_become_active(cloud, make, monkeypatch):
    monkeypatch.setattr("stack.rest.TIMEOUT", PATIENCE)
    policies = [
        {"action": "REJECT", "name": str(i), "rules": [rule("PATH", "EQUAL_TO", f"/{i}")]}
        for i in range(POLICIES)
    ]
    listener = http(80, pool("web", make.sites(cloud.web1)), l7policies=in_order(*policies))
    api = cloud.tenant.octavia

    with timed("Octavia's API takes the graph"):
        balancer = Balancer.request(cloud.front, listener, provider="ovnlb")
    with timed("all become ACTIVE"):
        settle(balancer)
    way = Way(cloud.near, balancer.vip)
    way.served_by("web1", 80)
    assert way.get(80, f"/{POLICIES - 1}").outcome == 403

    ((policy_id, rule_id),) = query(
        """select y.id, r.id from l7rule r join l7policy y on r.l7policy_id = y.id
        join listener l on y.listener_id = l.id
        where l.load_balancer_id = %(id)s and y.name = '0'""",
        id=balancer.id,
    )
    with timed("one rule is changed"):
        api.update(f"l7policies/{policy_id}/rules/{rule_id}", value="/changed")
        settle(balancer)
    assert (way.get(80, "/0").outcome, way.get(80, "/changed").outcome) == ("web1", 403)

    with timed("all are deleted"):
        api.delete(balancer.path, cascade=True)
        settle(balancer)
    assert not balancer.exists()

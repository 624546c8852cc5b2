"""Makes a listener with many L7 policies in one call, changes it, and deletes it.

Octavia loads the whole load balancer for the status of each policy and each rule, so
its time grows with the square of their number. POLICIES sets that: see docs/performance.md.
"""

import contextlib
import os
import time

import pytest
from stack import daemon
from stack.balancer import Balancer, query
from stack.graph import http, in_order, pool, rule
from stack.rest import id_of
from stack.waiting import eventually
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")

POLICIES = int(os.environ.get("POLICIES", 130))
PATIENCE = 300 + POLICIES**2 / 30


@contextlib.contextmanager
def timed(step, policies=POLICIES):
    began = time.monotonic()
    yield
    print(f"{policies} policies, {step}: {time.monotonic() - began:.0f} s")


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


def insert_policies(listener_id, count):
    """Stands in for adding them one at a time, which takes Octavia's API many hours."""
    query(
        f"""insert into l7policy (id, name, listener_id, project_id, action, position, enabled,
            provisioning_status, operating_status, created_at)
        select uuid(), seq, id, project_id, 'REJECT', seq, 1, 'ACTIVE', 'ONLINE', utc_timestamp()
        from listener, seq_1_to_{count} where id = %(id)s""",
        id=listener_id,
    )
    query(
        """insert into l7rule (id, l7policy_id, project_id, type, compare_type, value, invert,
            enabled, provisioning_status, operating_status, created_at)
        select uuid(), id, project_id, 'PATH', 'EQUAL_TO', concat('/', name), 0,
            1, 'ACTIVE', 'ONLINE', utc_timestamp()
        from l7policy where listener_id = %(id)s""",
        id=listener_id,
    )


def test_the_thousandth_policy_becomes_active(cloud, make, monkeypatch):
    monkeypatch.setattr("stack.rest.TIMEOUT", PATIENCE)
    listener = http(80, pool("web", make.sites(cloud.web1)))
    balancer = make.balancer(cloud.front, listener, provider="ovnlb")
    listener_id, way = id_of(balancer.listener(80)), Way(cloud.near, balancer.vip)
    insert_policies(listener_id, 999)
    with timed("a sync", 999):
        daemon.command("sync", balancer.id)
    eventually(lambda: way.outcomes(80, "/999"), {403})

    with timed("Octavia's API takes the last", 1000):
        last = balancer.api.create("l7policies", listener_id=listener_id, action="REJECT")
    with timed("it becomes ACTIVE", 1000):
        settle(balancer)
    with timed("Octavia's API takes its rule", 1000):
        balancer.api.create(f"l7policies/{last['id']}/rules", **rule("PATH", "EQUAL_TO", "/1000"))
    with timed("that becomes ACTIVE", 1000):
        settle(balancer)

    outcomes = [way.outcomes(80, f"/{i}") for i in (1, 1000, 1001)]
    assert outcomes == [{403}, {403}, {"web1"}]
    query("delete from l7rule")
    query("delete from l7policy")
    daemon.command("sync", balancer.id)

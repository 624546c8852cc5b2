"""The calls that change something. Each can be repeated."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from octavia.db import repositories
from oslo_db import api, exception
from oslo_utils import timeutils

from . import tables
from .tables import AMPHORAE, BALANCERS, HEALTH, STATISTICS, TABLES, TAGS, Row, rows, transaction

Change = Callable[[Row], None]

_COUNTERS = ("bytes_in", "bytes_out", "total_connections", "request_errors")

# MariaDB rolls a transaction back if a heartbeat has changed a row that it has read.
_repeating: Callable[[Change], Change] = api.wrap_db_retry(
    max_retries=5,
    retry_on_deadlock=True,
    exception_checker=lambda error: isinstance(error, exception.DBError) and "1020" in str(error),
)


class Overtaken(Exception):
    pass


@contextlib.contextmanager
def _locked(migration: Row) -> Iterator[Any]:
    """A transaction for the command that has the lock. A deleted load balancer needs none."""
    with transaction() as session:
        own = BALANCERS.c.id == migration["load_balancer_id"]
        for balancer in rows(session, BALANCERS, own, lock=True):
            has_lock = migration["lock"] and tables.lock_of(session, balancer) == migration["lock"]
            if not has_lock and balancer["provisioning_status"] != "DELETED":
                raise Overtaken("this command no longer has the load balancer's lock")
        yield session


def _set(session: Any, migration: Row, **values: object) -> None:
    own = BALANCERS.c.id == migration["load_balancer_id"]
    session.execute(BALANCERS.update().where(own).values(**values))


def _untag(session: Any, migration: Row) -> None:
    own = TAGS.c.resource_id == migration["load_balancer_id"]
    session.execute(TAGS.delete().where(own, TAGS.c.tag.startswith(tables.LOCK_TAG)))


@_repeating
def lock(migration: Row) -> None:
    """Do nothing if a tenant's request has come first."""
    balancer_id = migration["load_balancer_id"]
    with transaction() as session:
        (balancer,) = rows(session, BALANCERS, BALANCERS.c.id == balancer_id, lock=True)
        if tables.lock_of(session, balancer) or balancer["provisioning_status"] == "ERROR":
            _set(session, migration, provisioning_status="PENDING_UPDATE")
        elif not repositories.LoadBalancerRepository().test_and_set_provisioning_status(
            session, balancer_id, "PENDING_UPDATE"
        ):
            return
        _untag(session, migration)
        tag = tables.LOCK_TAG + migration["lock"]
        session.execute(TAGS.insert().values(resource_id=balancer_id, tag=tag))


@_repeating
def unlock(migration: Row) -> None:
    with _locked(migration) as session:
        if migration["phase"] == "withdrawing":
            for amphora in tables.amphorae_of(session, migration)[0][:1]:
                _merge_statistics(session, migration, into=amphora["id"])
        _untag(session, migration)
        _set(session, migration, provisioning_status="ACTIVE")


def _merge_statistics(session: Any, migration: Row, into: str | None) -> None:
    """Move the proxies' totals to an amphora, or with None all the amphorae's to the proxies."""
    balancer = {"id": migration["load_balancer_id"]}
    for listener in tables.children(session, "listener", "load_balancer_id", [balancer]):
        own, target = STATISTICS.c.listener_id == listener["id"], into or listener["id"]
        found = rows(session, STATISTICS, own, lock=True)
        merged = [row for row in found if not into or row["amphora_id"] in (into, listener["id"])]
        ids = [row["amphora_id"] for row in merged]
        session.execute(STATISTICS.delete().where(own, STATISTICS.c.amphora_id.in_(ids)))
        values = {name: sum(row[name] for row in merged) for name in _COUNTERS}
        active = sum(row["active_connections"] for row in merged if row["amphora_id"] == target)
        values |= {"listener_id": listener["id"], "amphora_id": target}
        if merged:
            session.execute(STATISTICS.insert().values(active_connections=active, **values))


def _retire_row(session: Any, amphora_id: str, successor: str | None) -> None:
    """Delete an amphora's row. What refers to it goes too, or passes to the row with another id."""
    for table in TABLES.values():
        for key in table.foreign_keys:
            if key.references(AMPHORAE) and table not in (HEALTH, STATISTICS):
                change = table.update().values({key.parent: successor})
                change = change if successor else table.delete()
                session.execute(change.where(key.parent == amphora_id))
    session.execute(HEALTH.delete().where(HEALTH.c.amphora_id == amphora_id))
    session.execute(AMPHORAE.delete().where(AMPHORAE.c.id == amphora_id))


@_repeating
def switch(migration: Row) -> None:
    with _locked(migration) as session:
        live, parked = tables.amphorae_of(session, migration)
        for amphora in live:
            parked_id = tables.other_id(amphora["id"])
            if parked_id not in [each["id"] for each in parked]:
                hidden = {"id": parked_id, "status": "DELETED", "updated_at": tables.PARKED_AT}
                session.execute(AMPHORAE.insert().values(amphora | hidden))
            _retire_row(session, amphora["id"], parked_id)
        _set(session, migration, provider="ovnlb")


@_repeating
def switch_back(migration: Row) -> None:
    """The health manager looks an amphora up twice, and deletes its machine if only the second
    look finds it. So each is first restored without the id of its machine."""
    with _locked(migration) as session:
        live, parked = tables.amphorae_of(session, migration)
        for amphora in parked:
            restored: Row = {"id": tables.other_id(amphora["id"]), "status": "BOOTING"}
            restored |= {"compute_id": None, "cert_busy": False, "updated_at": timeutils.utcnow()}
            if restored["id"] not in [each["id"] for each in live]:
                session.execute(AMPHORAE.insert().values(amphora | restored))
    time.sleep(1 if parked else 0)
    with _locked(migration) as session:
        now = timeutils.utcnow().replace(microsecond=0)
        for amphora in parked:
            own_id = tables.other_id(amphora["id"])
            whole = {"status": "ALLOCATED", "compute_id": amphora["compute_id"], "updated_at": now}
            session.execute(AMPHORAE.update().where(AMPHORAE.c.id == own_id).values(whole))
            _retire_row(session, amphora["id"], own_id)
            # Without such a row, one that has died meanwhile would never be failed over.
            repositories.AmphoraHealthRepository().replace(session, own_id, last_update=now)
        _set(session, migration, provider=migration["from"])


def delete_machines(migration: Row) -> None:
    with _locked(migration) as session:
        _, parked = tables.amphorae_of(session, migration)
        balancers = rows(session, BALANCERS, BALANCERS.c.id == migration["load_balancer_id"])
    for compute_id in {each["compute_id"] for each in (*parked, *migration.get("amphorae", ()))}:
        tables.compute().delete(compute_id)
    groups = {migration.get("server_group"), *(each["server_group_id"] for each in balancers)}
    for group_id in groups - {None, ""}:
        tables.compute().delete_server_group(group_id)


@_repeating
def forget_amphorae(migration: Row) -> None:
    balancer_id, groups, vips = migration["load_balancer_id"], TABLES["vrrp_group"], TABLES["vip"]
    with _locked(migration) as session:
        for amphora in tables.amphorae_of(session, migration)[1]:
            own_id = tables.other_id(amphora["id"])
            for each_id in (amphora["id"], own_id):
                _retire_row(session, each_id, None)
            # As after any deletion, this lets the health manager delete a machine that lives on.
            ended = {"id": own_id, "load_balancer_id": None, "updated_at": timeutils.utcnow()}
            session.execute(AMPHORAE.insert().values(amphora | ended))
        _merge_statistics(session, migration, into=None)
        session.execute(groups.delete().where(groups.c.load_balancer_id == balancer_id))
        # Octavia would otherwise delete the VIP's port as an amphora's. The provider does that now.
        own = vips.c.load_balancer_id == balancer_id
        session.execute(vips.update().where(own).values(octavia_owned=False))
        _set(session, migration, server_group_id=None)


ALL = (lock, unlock, switch, switch_back, delete_machines, forget_amphorae)

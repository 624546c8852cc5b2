"""Octavia's tables, and what a migration leaves in them."""

from __future__ import annotations

import contextlib
import datetime
import functools
import uuid
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from octavia.db import api, base_models, models
from oslo_config import cfg
from stevedore import driver

Row = dict[str, Any]

TABLES = base_models.BASE.metadata.tables
BALANCERS = models.LoadBalancer.__table__
AMPHORAE = models.Amphora.__table__
HEALTH = models.AmphoraHealth.__table__
STATISTICS = models.ListenerStatistics.__table__
TAGS = TABLES["tags"]

LOCK_TAG = "ovnlb:migrating:"

# The health manager acts on every amphora that it knows, whatever the provider, and deletes the
# machine of one that is DELETED. So a parked amphora has another id, which no heartbeat names. It
# is DELETED so that nothing else uses it, and dated so that housekeeping never purges it.
PARKED_AT = datetime.datetime(2200, 1, 1)
IS_PARKED = sa.and_(AMPHORAE.c.status == "DELETED", AMPHORAE.c.updated_at == PARKED_AT)


def other_id(amphora_id: str) -> str:
    """Turn an amphora's id into the one that it has while it is parked, or back."""
    return str(uuid.UUID(int=uuid.UUID(amphora_id).int ^ (0xFFFFFFFF << 96)))


@contextlib.contextmanager
def transaction() -> Iterator[Any]:
    with contextlib.closing(api.get_session()) as session, session.begin():
        yield session


def rows(session: Any, table: Any, *conditions: Any, lock: bool = False) -> list[Row]:
    query = sa.select(table).where(*conditions)
    found = session.execute(query.with_for_update() if lock else query)
    return [dict(row) for row in found.mappings()]


def lock_of(session: Any, balancer: Row) -> str:
    """A tag counts only while the load balancer is pending."""
    own = TAGS.c.resource_id == balancer["id"]
    tags = rows(session, TAGS, own, TAGS.c.tag.startswith(LOCK_TAG))
    pending = balancer["provisioning_status"] == "PENDING_UPDATE"
    return tags[0]["tag"].removeprefix(LOCK_TAG) if tags and pending else ""


def amphorae_of(session: Any, migration: Row) -> tuple[list[Row], list[Row]]:
    """Return the live ones and the parked ones. Housekeeping takes the date and the load balancer
    from these when it purges a deleted load balancer, and then only the record names them."""
    own = AMPHORAE.c.load_balancer_id == migration["load_balancer_id"]
    recorded = AMPHORAE.c.id.in_([other_id(each["id"]) for each in migration.get("amphorae", ())])
    live = rows(session, AMPHORAE, own, AMPHORAE.c.status != "DELETED")
    return live, rows(session, AMPHORAE, sa.or_(sa.and_(own, IS_PARKED), recorded))


def children(session: Any, table: str, column: str, parents: list[Row]) -> list[Row]:
    ids = [parent["id"] for parent in parents]
    return rows(session, TABLES[table], TABLES[table].c[column].in_(ids)) if ids else []


@functools.cache
def compute() -> Any:
    name = cfg.CONF.controller_worker.compute_driver
    return driver.DriverManager("octavia.compute.drivers", name, invoke_on_load=True).driver


def amphora_driver() -> Any:
    """Threads cannot share one, since it remembers whose certificate it expects next."""
    name = cfg.CONF.controller_worker.amphora_driver
    return driver.DriverManager("octavia.amphora.drivers", name, invoke_on_load=True).driver

"""The calls that change nothing."""

from __future__ import annotations

import contextlib
import datetime
import functools
import hashlib
import json
from collections import Counter
from typing import Any

from octavia.db import repositories
from oslo_utils import timeutils

from . import tables
from .tables import AMPHORAE, BALANCERS, HEALTH, TAGS, Row, children, rows, transaction

# What changes without a request, or makes no difference to an amphora.
_NOT_CONFIGURATION = {
    "operating_status",
    "provisioning_status",
    "updated_at",
    "provider",
    "name",
    "description",
}


def _ids(argument: Row, *conditions: Any) -> list[str]:
    if argument["project_id"]:
        conditions += (BALANCERS.c.project_id == argument["project_id"],)
    with transaction() as session:
        return [row["id"] for row in rows(session, BALANCERS, *conditions)]


def select(argument: Row) -> list[str]:
    alive = BALANCERS.c.provisioning_status != "DELETED"
    return _ids(argument, alive, BALANCERS.c.provider.in_(argument["providers"]))


def select_migrating(argument: Row) -> list[str]:
    with transaction() as session:
        ids = [row["load_balancer_id"] for row in rows(session, AMPHORAE, tables.IS_PARKED)]
        tags = rows(session, TAGS, TAGS.c.tag.startswith(tables.LOCK_TAG))
    return _ids(argument, BALANCERS.c.id.in_(ids + [tag["resource_id"] for tag in tags]))


def _configuration(session: Any, balancer: Row) -> dict[str, list[Row]]:
    found = {"load_balancer": [balancer]}
    for table, column, parent in (
        ("vip", "load_balancer_id", "load_balancer"),
        ("vip_security_group", "load_balancer_id", "load_balancer"),
        ("listener", "load_balancer_id", "load_balancer"),
        ("pool", "load_balancer_id", "load_balancer"),
        ("sni", "listener_id", "listener"),
        ("listener_cidr", "listener_id", "listener"),
        ("l7policy", "listener_id", "listener"),
        ("l7rule", "l7policy_id", "l7policy"),
        ("member", "pool_id", "pool"),
        ("health_monitor", "pool_id", "pool"),
        ("session_persistence", "pool_id", "pool"),
    ):
        if table in tables.TABLES:  # Older releases lack the VIP's groups.
            found[table] = children(session, table, column, found[parent])
    return found


def _digest(configuration: dict[str, list[Row]]) -> str:
    lines = [
        json.dumps({key: row[key] for key in sorted(row.keys() - _NOT_CONFIGURATION)}, default=str)
        for table in configuration.values()
        for row in table
    ]
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:24]


def _amphorae(session: Any, migration: Row) -> list[Row]:
    live, parked = tables.amphorae_of(session, migration)
    beats = {
        row["amphora_id"]: row["last_update"]
        for row in rows(session, HEALTH, HEALTH.c.amphora_id.in_([each["id"] for each in live]))
    }
    described, tomorrow = {}, timeutils.utcnow() + datetime.timedelta(days=1)
    for row in live + parked:  # One that is half way back counts as parked.
        is_parked = row["status"] == "DELETED"
        own_id = tables.other_id(row["id"]) if is_parked else row["id"]
        changed = row["updated_at"] or row["created_at"]
        described[own_id] = {
            "id": own_id,
            "compute_id": row["compute_id"] or "",
            "port_id": row["vrrp_port_id"] or "",
            "backup": row["role"] == "BACKUP",
            "parked": is_parked,
            "ready": is_parked or row["status"] == "ALLOCATED",
            "heard": beats.get(row["id"], changed) > changed,
            "expired": (row["cert_expiration"] or tomorrow) < tomorrow,
        }
    return list(described.values())


def _traffic(session: Any, listeners: list[Row], amphorae: list[Row]) -> dict[str, Counter[str]]:
    """An amphora that has been replaced keeps its last count of open connections for ever."""
    traffic = {each["id"]: Counter[str]() for each in listeners}
    streams = {each["id"] for each in listeners if each["protocol"] != "UDP"}
    present = {each["id"] for each in amphorae + listeners}
    for row in children(session, "listener_statistics", "listener_id", listeners):
        counts = traffic[row["listener_id"]]
        side = "proxies" if row["amphora_id"] == row["listener_id"] else "amphora"
        counts[f"{side}_total"] += row["total_connections"]
        if row["listener_id"] in streams and row["amphora_id"] in present:
            counts[f"{side}_open"] += row["active_connections"]
    return traffic


def describe(migration: Row) -> Row:
    balancer_id = migration["load_balancer_id"]
    with transaction() as session:
        amphorae = _amphorae(session, migration)
        source: Row = {"id": balancer_id, "provisioning_status": "DELETED", "amphorae": amphorae}
        for balancer in rows(session, BALANCERS, BALANCERS.c.id == balancer_id):
            configuration, flavor = _configuration(session, balancer), {}
            if balancer["flavor_id"]:
                flavors = repositories.FlavorRepository()
                flavor = flavors.get_flavor_metadata_dict(session, balancer["flavor_id"])
            pools, members = configuration["pool"], configuration["member"]
            plugs = configuration["vip"] + members
            source |= {
                "name": balancer["name"] or "",
                "project_id": balancer["project_id"],
                "provider": balancer["provider"] or "",
                "provisioning_status": balancer["provisioning_status"],
                "lock": tables.lock_of(session, balancer),
                "digest": _digest(configuration),
                "server_group_id": balancer["server_group_id"] or "",
                "compute_flavor": flavor.get("compute_flavor", ""),
                "sriov": any(each.get("vnic_type") == "direct" for each in plugs),
                "hashes_ports": any(pool["lb_algorithm"] == "SOURCE_IP_PORT" for pool in pools),
                "online": [each["id"] for each in members if each["operating_status"] == "ONLINE"],
                "traffic": _traffic(session, configuration["listener"], amphorae),
            }
    return source


@functools.cache
def _memory_of(flavor_id: str | None) -> int:
    try:
        return int(tables.compute().flavor_manager.get(flavor_id).ram)
    except Exception:  # The plan then says that the size is unknown.
        return 0


def memory(migration: Row) -> list[int]:
    with transaction() as session:
        live, _ = tables.amphorae_of(session, migration)
    return [_memory_of(each["compute_flavor"]) for each in live]


def holder(migration: Row) -> str:
    """A controller that cannot reach the amphorae gets no answer."""
    once = {"conn_max_retries": 1, "conn_retry_interval": 0}
    once |= {"req_conn_timeout": 5, "req_read_timeout": 5}
    with transaction() as session:
        live, parked = tables.amphorae_of(session, migration)
        models = [
            repositories.AmphoraRepository().get(session, id=each["id"]) for each in live + parked
        ]
    driver = tables.amphora_driver()
    for amphora in models:
        if amphora.status == "DELETED":  # Its certificate names the id that it had before.
            amphora.id = tables.other_id(amphora.id)
        with contextlib.suppress(Exception):  # One that lacks the address raises too.
            if driver.get_interface_from_ip(amphora, amphora.ha_ip, once):
                return str(amphora.id)
    return ""


ALL = (select, select_migrating, describe, memory, holder)

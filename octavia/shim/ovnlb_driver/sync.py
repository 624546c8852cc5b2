"""Asks the daemon to make OVN match Octavia, and logs its progress."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from . import client

LOG = logging.getLogger(__name__)

_LEVELS = {
    "unchanged": logging.DEBUG,
    "busy": logging.WARNING,
    "orphan": logging.WARNING,
    "failed": logging.ERROR,
}


def run(address: str, filters: Mapping[str, object], dry_run: bool = False) -> int:
    """Return the number of load balancers that failed."""
    request = {"filters": {key: str(value) for key, value in filters.items()}, "dry_run": dry_run}
    name = "Dry run of the sync" if dry_run else "Sync"
    for record in client.stream(address, "/v1/sync", request):
        if "summary" in record:
            summary: dict[str, int] = record["summary"]
            counts = ", ".join(f"{count} {outcome}" for outcome, count in summary.items())
            LOG.info("%s finished: %s", name, counts)
            return summary.get("failed", 0)
        outcome = record.get("outcome")
        details = [record.get("error"), *(record.get("diff") or [])]
        LOG.log(
            _LEVELS.get(outcome, logging.INFO),
            "%s of load balancer %s: %s%s",
            name,
            record.get("id"),
            outcome,
            "".join(f"\n  {line}" for line in details if line),
        )
    raise client.driver_error("The ovnlb daemon stopped before the sync was complete.")

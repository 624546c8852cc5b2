"""Tells the daemon how the database transaction ends in which octavia-api calls the driver.

The daemon can find that out by itself, but at the cost of an exchange with the driver agent. So
whatever goes wrong here only makes a request slower.
"""

from __future__ import annotations

import logging
import sys
import uuid
from typing import Any

from . import client

LOG = logging.getLogger(__name__)


def promise_word(address: str) -> str | None:
    """Return the name under which the daemon will hear of the open transaction, if it will."""
    try:
        session = _session()
        if session is None or not session.in_transaction() or session.in_nested_transaction():
            return None
        return _Watch(address, session).name
    except Exception:
        LOG.debug("Cannot watch Octavia's transaction", exc_info=True)
        return None


def _session() -> Any:
    """The API request's own session. Octavia 11 leaves it idle, and locks rows in another."""
    pecan = sys.modules.get("pecan")
    return pecan.request.context["octavia_context"].session if pecan else None


class _Watch:
    def __init__(self, address: str, session: Any) -> None:
        self.name = uuid.uuid4().hex
        self._address = address
        self._transaction = session.get_transaction()
        self._committed = False
        listen = sys.modules["sqlalchemy.event"].listen
        listen(session, "after_commit", self._after_commit)
        listen(session, "after_transaction_end", self._after_end)

    def _after_commit(self, session: Any) -> None:
        self._committed = not session.in_nested_transaction()  # A savepoint fires this too.

    def _after_end(self, session: Any, transaction: Any) -> None:
        if transaction is self._transaction:
            word = {"committed": self._committed}
            client.tell(self._address, f"/v1/transactions/{self.name}", word)

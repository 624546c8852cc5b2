"""octavia-api with the worker in the same process, since the lab has no message broker."""

from typing import Any

from octavia.api import app
from octavia.cmd import api
from octavia.controller.queue.v2.consumer import ConsumerService
from oslo_config import cfg
from sqlalchemy import Engine, event

_setup_app = app.setup_app


@event.listens_for(Engine, "connect")
def _without_snapshot_isolation(connection: Any, _: Any) -> None:
    """Under it, the worker fails whenever a heartbeat overtakes one of its writes."""
    connection.cursor().execute("SET SESSION innodb_snapshot_isolation=OFF")


def _with_worker(**arguments: Any) -> Any:
    application = _setup_app(**arguments)
    ConsumerService(0, cfg.CONF).run()
    return application


app.setup_app = _with_worker
api.main()

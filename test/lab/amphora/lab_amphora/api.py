"""octavia-api with the worker in the same process, since the lab has no message broker."""

from typing import Any

from octavia.api import app
from octavia.cmd import api
from octavia.controller.queue.v2.consumer import ConsumerService
from oslo_config import cfg

_setup_app = app.setup_app


def _with_worker(**arguments: Any) -> Any:
    application = _setup_app(**arguments)
    ConsumerService(0, cfg.CONF).run()
    return application


app.setup_app = _with_worker
api.main()

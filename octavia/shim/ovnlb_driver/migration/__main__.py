"""Answers the command's calls. Each call and each answer is a line of JSON."""

from __future__ import annotations

import json
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_AT_ONCE = 8


def _load(arguments: list[str]) -> dict[str, Callable[[dict[str, Any]], object]]:
    from octavia.common import config
    from oslo_config import cfg

    from . import changes, reading

    config.register_cli_opts()
    cfg.CONF(arguments, project="octavia")
    return {call.__name__: call for call in (*reading.ALL, *changes.ALL)}


def main() -> None:
    # The command ends this process by closing its input, so that no step is cut in half.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    answers, sys.stdout = sys.stdout, sys.stderr
    calls, writing = _load(sys.argv[1:]), threading.Lock()

    def serve(request: dict[str, Any]) -> None:
        try:
            answer = {"result": calls[request["name"]](request["argument"])}
        except Exception as error:  # The command reports it, beside the load balancer's id.
            answer = {"error": f"{request['name']}: {type(error).__name__}: {error}"[:500]}
        with writing:
            print(json.dumps({"call": request["call"], **answer}), file=answers, flush=True)

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for line in sys.stdin:
            pool.submit(serve, json.loads(line))


main()

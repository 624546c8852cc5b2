"""An upgrade from an earlier release by the changelog's steps. `make upgrade-proxies` runs it."""

import os
from pathlib import Path

from stack import agents, daemon, lab, proxies
from stack.shop import Shop
from stack.waiting import eventually

PROGRAM = lab.DIRECTORY / "provider/bin/ovnlb"


def install(binary):
    PROGRAM.unlink()
    PROGRAM.symlink_to(binary)


def masters():
    """A proxy's first process lasts through its reloads."""
    first = {}
    for pid, namespace in sorted(proxies.processes().items()):
        first.setdefault(namespace, pid)
    return first


def test_an_upgrade_loses_no_request_and_keeps_the_proxies(cloud, make):
    earlier, later = Path(os.environ["EARLIER"]), PROGRAM.resolve()
    lab.control("stop", "host-agent")
    install(earlier)
    daemon.restart_with_defaults()
    lab.control("start", "host-agent")
    agents.await_live(*agents.HOSTS)
    shop = Shop(cloud, make)
    placed, running = shop.proxies(), masters()

    with shop.statistics_never_fall(), shop.load() as outcomes:
        lab.control("stop", "host-agent")
        install(later)
        daemon.restart_unchanged()
        shop.await_service()

        # An operator who starts an agent before upgrading it is told so, and loses nothing.
        install(earlier)
        lab.control("start", "host-agent@gateway")
        eventually(lambda: "different protocols" in agents.state().get("last_refusal", ""), True)
        lab.control("stop", "host-agent@gateway")

        install(later)
        lab.control("start", "host-agent")
        agents.await_live(*agents.HOSTS)
        shop.change(rounds=1)

    print(f"{sum(outcomes.values())} requests: {dict(outcomes)}")
    assert set(outcomes) == {"web2", "web3"}, outcomes
    assert (shop.proxies(), masters()) == (placed, running)
    assert len(running) == len(agents.HOSTS)

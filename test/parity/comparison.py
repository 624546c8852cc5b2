"""Sends both sides the same requests, and compares what clients and members see."""

import functools
from dataclasses import dataclass, field

import differences
import members
import objects
from sides import Amphora, Ours
from stack import pki


@dataclass
class Request:
    path: str = "/"
    headers: dict = field(default_factory=dict)
    certificate: pki.Certificate | None = None
    server_name: str | None = None
    # These are attributes for the client's TLS context, as pairs.
    tls: tuple = ()

    def __post_init__(self):
        self.headers = {"Host": "shop.example"} | self.headers


@functools.cache
def _context(certificate, attributes):
    context = pki.client(members.AUTHORITY, certificate)
    for name, value in attributes:
        context.set_ciphers(value) if name == "ciphers" else setattr(context, name, value)
    return context


def observe(side, listener, request):
    """Everything that the client and the member saw, but for what differs between connections."""
    encrypted = listener.protocol in ("HTTPS", "TERMINATED_HTTPS")
    tls = _context(request.certificate, request.tls) if encrypted else None
    seen = {}
    with side.way.session(objects.PORT, tls=tls, server_name=request.server_name) as session:
        reply = session.get(request.path, request.headers)
        if encrypted and reply.seen and (connection := session.connect()):
            seen["certificate"] = connection.getpeercert()["subject"]
            seen["version"] = connection.version()
    if not reply.headers:
        return {"outcome": "no answer"}
    seen |= {f"sent {name}": value for name, value in reply.seen.get("headers", {}).items()}
    seen |= {name: reply.seen.get(name) for name in ("path", "proxy", "extensions", "client")}
    seen |= {name: reply.headers.get(name) for name in ("location", "strict-transport-security")}
    if request.path != "/login":  # Its cookie is random.
        seen["set-cookie"] = reply.headers.get("set-cookie")
    if seen["strict-transport-security"]:
        seen["strict-transport-security"] = seen["strict-transport-security"].rstrip(";")
    return {name: value for name, value in seen.items() if value is not None} | {
        "outcome": reply.outcome
    }


def compare(balancer, *requests):
    """Fail at any difference that is not intended.

    Return the amphora's outcomes, and the intended differences that were met.
    """
    (listener,) = balancer.listeners
    outcomes, met = [], set()

    def judge(request, theirs, ours):
        for name in theirs | ours if theirs.get("outcome") == ours.get("outcome") else ["outcome"]:
            if theirs.get(name) != ours.get(name):
                case = differences.Case(listener, request, name, theirs.get(name), ours.get(name))
                excuses = [each for each in differences.INTENDED if each.covers(case)]
                assert excuses, f"{case}\n{_configurations(amphora, proxy)}"
                met.update(excuses)

    with Amphora(balancer) as amphora, Ours(balancer) as proxy:
        health = [{f"health of {name}": up for name, up in side.health().items()}
                  for side in (amphora, proxy)]
        judge(None, *health)
        for request in requests:
            theirs, ours = (observe(side, listener, request) for side in (amphora, proxy))
            judge(request, theirs, ours)
            outcomes.append(theirs["outcome"])
    return outcomes, met


def _configurations(*sides):
    return "\n".join((side.home / "haproxy.cfg").read_text() for side in sides)

"""Each way in which a proxy differs from the amphora on purpose.

docs/migrate-from-amphora.md shows the texts.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from stack import lab

# Earlier releases compare the whole path with a FILE_TYPE rule's value.
WHOLE_PATH_AS_FILE_TYPE = lab.release("python3-octavia") < (17,)


@dataclass
class Case:
    """One thing that the two sides did differently."""

    listener: object = field(repr=False)
    request: object  # It is None for a member's health.
    subject: str
    theirs: object
    ours: object

    def rules(self, kind):
        """Yield those of a type that are in force, each with its policy."""
        for policy in self.listener.l7policies:
            for rule in policy.l7rules:
                if policy.enabled and rule.enabled and rule.type == kind:
                    yield policy, rule

    @property
    def routed(self):
        """The request went elsewhere, and was not let through where the amphora rejects it."""
        return self.subject in ("outcome", "location") and self.theirs != 403

    def has_pool(self, test):
        return any(map(test, self.listener.pools))


@dataclass(frozen=True)
class Difference:
    text: str
    covers: Callable[[Case], bool]


INTENDED = []


def intended(text):
    def register(covers):
        INTENDED.append(Difference(text, covers))
        return INTENDED[-1]

    return register


@intended("A `REJECT` also blocks a path whose normal form matches, since members decode paths.")
def normal_form(case):
    return case.ours == 403 and re.search(r"%|//|/\.", case.request.path)


@intended("`HOST_NAME` also matches without the port, which clients send or not as they please.")
def host_with_port(case):
    return case.routed and ":" in case.request.headers["Host"] and any(case.rules("HOST_NAME"))


@intended("`HEADER` also matches a whole line, because a value with a comma could never match.")
def whole_line(case):
    lines = [(rule, case.request.headers.get(rule.key, "")) for _, rule in case.rules("HEADER")]
    return case.routed and any("," in rule.value and "," in line for rule, line in lines)


@intended("A `FILE_TYPE` expression also matches the extension alone, as its name suggests.")
def extension_alone(case):
    anchored = [rule for _, rule in case.rules("FILE_TYPE") if rule.value.startswith("^")]
    return case.routed and anchored


@intended(
    "`FILE_TYPE` with `EQUAL_TO` matches the end of the path, as in Octavia 19."
    " In Octavia 11 and 16 it matches only the whole path, which is a bug."
)
def file_type(case):
    exact = [rule for _, rule in case.rules("FILE_TYPE") if rule.compare_type == "EQUAL_TO"]
    inverted = case.subject == "outcome" and any(rule.invert for rule in exact)
    return WHOLE_PATH_AS_FILE_TYPE and exact and (case.routed or inverted)


@intended(
    "Punctuation in a rule's value is text, and quotes around it are optional."
    " The amphora's template escapes quotes, `&`, `<` and `>` as for HTML, and cuts a value at `#`."
)
def punctuation(case):
    rules = [rule for policy in case.listener.l7policies for rule in policy.l7rules]
    return case.subject == "outcome" and any(re.search("[#&<>'\"]", rule.value) for rule in rules)


@intended("A client with no certificate never passes as verified under `SSL_VERIFY_RESULT` 0.")
def unverified(case):
    return case.routed and not case.request.certificate and any(case.rules("SSL_VERIFY_RESULT"))


@intended("A request for a disabled pool gets 503, because it was not meant for another pool.")
def disabled_pool(case):
    targets = [policy.redirect_pool for policy in case.listener.l7policies]
    return case.routed and case.ours == 503 and any(pool and not pool.enabled for pool in targets)


@intended("Clients' own `X-SSL-` headers are removed, since members believe them.")
def forged_headers(case):
    return case.subject.startswith("sent x-ssl-") and case.ours is None and case.theirs == "forged"


@intended("`X-Forwarded-For` and `X-Forwarded-Port` are inserted for PROXY pools too, as asked.")
def forwarded_to_proxy_pool(case):
    inserted = case.subject in ("sent x-forwarded-for", "sent x-forwarded-port") and case.ours
    return inserted and case.has_pool(lambda pool: pool.protocol.startswith("PROXY"))


@intended("HSTS is sent with redirections and errors too, so that a first visit sets it.")
def hsts_everywhere(case):
    return case.subject == "strict-transport-security" and case.theirs is None


@intended("A pool that only policies lead to has its own cookie, so it overwrites no other.")
def own_cookie(case):
    cookie = case.subject == "set-cookie" and case.ours
    return cookie and re.sub("^SRV_[^=]*", "SRV", cookie) == case.theirs


@intended("A `TLS-HELLO` monitor fails a member that speaks no TLS. The amphora only connects.")
def hello(case):
    greets = case.has_pool(lambda p: p.health_monitor and p.health_monitor.type == "TLS-HELLO")
    return greets and case.subject in ("health of a", "health of sick") and not case.ours


@intended(
    "A pool's CA holds under an `HTTPS` monitor too. The amphora then verifies no member,"
    " unless the pool also has a CRL."
)
def verified_despite_monitor(case):
    def unverified(pool):
        https = pool.health_monitor and pool.health_monitor.type == "HTTPS"
        return https and pool.ca_tls_certificate_id and not pool.crl_container_id

    return case.has_pool(unverified) and case.ours in (False, 503)


@intended("With only SNI certificates, the first is the default. The amphora then speaks no TLS.")
def only_sni(case):
    certificates = case.listener.sni_containers and not case.listener.tls_certificate_id
    return certificates and case.theirs == "no answer"

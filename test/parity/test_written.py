"""Cases for each field. Each says what the amphora does, so none can pass by serving nothing."""

import ssl
import time
from collections import Counter
from pathlib import Path

import differences
import members
import pytest
from comparison import Request, compare, observe
from members import ALICE, AUTHORITY, BLOG, CLOSED, CRL, PLAIN, PROXIED, SECURE, SHOP, SICK
from objects import HAS_HSTS, PORT, balancer, member, monitor, policy, pool, rule
from sides import Amphora, Ours

A, B, C = PLAIN
TLS = {"protocol": "TERMINATED_HTTPS", "tls_certificate_id": SHOP.ref}
AUTHENTICATING = TLS | {"client_ca_tls_certificate_id": AUTHORITY.ref}
VERIFYING = {"tls_enabled": True, "ca_tls_certificate_id": AUTHORITY.ref}
each_side = pytest.mark.parametrize("side", [Amphora, Ours])


def agree(expected, objects, *requests):
    assert compare(objects, *requests or [Request()]) == (expected, set())


def test_rejections_come_before_redirections_and_those_before_pools():
    everything = rule("PATH", "STARTS_WITH", "/")
    policies = [
        policy("REDIRECT_TO_POOL", everything, redirect_pool=pool(B)),
        policy("REDIRECT_TO_URL", rule("PATH", "STARTS_WITH", "/a"), redirect_url="http://x/"),
        policy("REJECT", rule("PATH", "STARTS_WITH", "/admin")),
    ]
    agree(["b", 302, 403], balancer(pool(A), *policies), *map(Request, ["/", "/a", "/admin"]))


@pytest.mark.parametrize(
    "rejected, request_",
    [
        (rule("FILE_TYPE", "REGEX", r"/uploads/.*\.php$"), Request("/uploads/x.php")),
        (rule("HEADER", "EQUAL_TO", "1", key="X-N"), Request(headers={"X-N": "1, 2"})),
    ],
)
def test_what_is_rejected(rejected, request_):
    agree([403, "a"], balancer(pool(A), policy("REJECT", rejected)), request_, Request())


@pytest.mark.parametrize(
    "authentication, crl, expected",
    [
        ("NONE", None, ["a", "a", "a", "a"]),
        ("OPTIONAL", None, ["a", "a", "a", "no answer"]),
        ("MANDATORY", CRL, ["no answer", "a", "no answer", "no answer"]),
    ],
)
def test_client_certificates(authentication, crl, expected):
    headers = dict.fromkeys(["X-SSL-Client-Has-Cert", "X-SSL-Client-DN"], "true")
    fields = {"client_authentication": authentication, "client_crl_container_id": crl}
    clients = [None, ALICE, members.REVOKED, members.STRANGER]
    objects = balancer(pool(A), insert_headers=headers, **AUTHENTICATING, **fields)
    agree(expected, objects, *(Request(certificate=each) for each in clients))


def test_versions_and_ciphers():
    older = ("maximum_version", ssl.TLSVersion.TLSv1_2)
    wanted, other = "ECDHE-RSA-AES256-GCM-SHA384", "ECDHE-RSA-AES128-GCM-SHA256"
    requests = [Request(tls=(older, ("ciphers", each))) for each in (wanted, other)]
    agree(["a", "no answer"], balancer(pool(A), tls_ciphers=wanted, **TLS), *requests)
    newest = balancer(pool(A), tls_versions=["TLSv1.3"], **TLS)
    agree(["a", "no answer"], newest, Request(), Request(tls=(older,)))


@pytest.mark.parametrize(
    "listener, protocol, server",
    [
        ({"protocol": "TCP"}, "TCP", A),
        ({"protocol": "TCP"}, "HTTP", A),
        ({"protocol": "HTTPS"}, "HTTPS", SECURE[0]),
        ({"protocol": "TCP"}, "PROXY", PROXIED[0]),
        ({"protocol": "TCP"}, "PROXYV2", PROXIED[0]),
        ({}, "PROXYV2", PROXIED[0]),
        (AUTHENTICATING | {"client_authentication": "MANDATORY"}, "PROXYV2", PROXIED[0]),
    ],
)
def test_protocols(listener, protocol, server):
    objects = balancer(pool(server, protocol=protocol), **listener)
    agree([server.name], objects, Request(certificate=ALICE))


@pytest.mark.parametrize(
    "server, fields, expected",
    [
        (members.OUTDATED, {"tls_enabled": True}, "outdated"),
        (members.OUTDATED, VERIFYING, 503),
        (members.WITHDRAWN, VERIFYING, "withdrawn"),
        (members.WITHDRAWN, VERIFYING | {"crl_container_id": CRL}, 503),
        (members.MUTUAL, VERIFYING | {"tls_certificate_id": ALICE.ref}, "mutual"),
        (members.MODERN, VERIFYING | {"tls_versions": ["TLSv1.2"]}, 503),
    ],
)
def test_tls_to_members(server, fields, expected):
    agree([expected], balancer(pool(server, **fields)))


DOMAIN = {"http_version": 1.1, "domain_name": "other.example"}


@pytest.mark.parametrize(
    "server, fields, check, expected",
    [
        (CLOSED, {}, monitor("TCP"), 503),
        (SICK, {}, monitor("TCP"), "sick"),
        (SICK, {}, monitor("HTTP"), 503),
        (SICK, {}, monitor("HTTP", enabled=False), "sick"),
        (SICK, {}, monitor("HTTP", url_path="/"), "sick"),
        (SICK, {}, monitor("HTTP", expected_codes="500-504", http_method="HEAD"), "sick"),
        (A, {}, monitor("HTTP", expected_codes="201,202", **DOMAIN), 503),
        (A, {}, monitor("HTTPS"), 503),
        (member(SICK, monitor_port=A.port), {}, monitor("HTTP"), "sick"),
        (member(A, monitor_address="127.0.0.9", monitor_port=SICK.port), {}, monitor("HTTP"), 503),
        (PROXIED[0], {"protocol": "PROXYV2"}, monitor("HTTP"), "proxied-a"),
        (members.OUTDATED, VERIFYING, monitor("TCP"), 503),
        (members.OUTDATED, VERIFYING, monitor("TLS-HELLO"), 503),
        (SECURE[0], VERIFYING, monitor("TLS-HELLO"), "secure-a"),
        (SECURE[0], VERIFYING, monitor("HTTP", **DOMAIN), "secure-a"),
        (member(SECURE[0], monitor_port=A.port), VERIFYING, monitor("HTTP"), "secure-a"),
        (
            member(SECURE[0], monitor_port=members.MUTUAL.port),
            {"tls_enabled": True, "tls_certificate_id": ALICE.ref},
            monitor("HTTPS"),
            "secure-a",
        ),
    ],
)
def test_monitors(server, fields, check, expected):
    agree([expected], balancer(pool(server, health_monitor=check, **fields)))


@pytest.mark.parametrize("server", [members.ASYNCHRONOUS, members.MODERN, members.MUTUAL])
def test_tls_hello_passes_any_tls_server(server):
    passing = pool(server, protocol="HTTPS", health_monitor=monitor("TLS-HELLO"))
    agree([server.name], balancer(passing, protocol="HTTPS"), Request(certificate=ALICE))


@pytest.mark.parametrize("kind", ["HTTP", "HTTPS"])
def test_member_that_speaks_only_http2_passes_its_monitor(tmp_path, kind):
    with members.http2_only(tmp_path) as server:
        agree(["http2"], balancer(pool(server, tls_enabled=True, health_monitor=monitor(kind))))


def test_backup_serves_only_once_the_others_have_failed():
    for first, expected in ((A, "a"), (SICK, "b")):
        both = pool(first, member(B, backup=True), health_monitor=monitor("HTTP"))
        agree([expected] * 3, balancer(both), *[Request()] * 3)


def test_member_that_refuses_is_passed_over():
    agree(["a"] * 4, balancer(pool(CLOSED, A)), *[Request()] * 4)


def answers(side, objects, count, headers=None):
    return Counter(
        observe(side, objects.listeners[0], Request(headers=headers or {}))["outcome"]
        for _ in range(count)
    )


@each_side
def test_weights(side):
    objects = balancer(pool(member(A, weight=3), B, member(C, weight=0)))
    with side(objects) as running:
        assert answers(running, objects, 40) == {"a": 30, "b": 10}


@each_side
@pytest.mark.parametrize("kind", ["SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"])
def test_persistence(side, kind):
    objects = balancer(pool(A, B, persistence=kind, cookie="session"))
    with side(objects) as running:
        first = running.way.get(PORT, "/login" if kind == "APP_COOKIE" else "/")
        cookie = first.headers.get("set-cookie", "").partition(";")[0]
        assert answers(running, objects, 6, {"Cookie": cookie}) == {first.outcome: 6}


@each_side
def test_short_timeouts_hold(side):
    with side(balancer(pool(A), timeout_member_data=100, timeout_client_data=100)) as running:
        assert running.way.get(PORT, "/hold").outcome == 504
        with running.way.session(PORT) as idle:
            assert b"408" in idle.connect().recv(100)


def test_timeout_of_0_is_the_default():
    with members.silent() as silent:
        objects = balancer(pool(silent, A), timeout_member_connect=0)
        for side in (Amphora, Ours):
            with side(objects) as running:
                began = time.monotonic()
                assert {running.way.get(PORT, timeout=30).outcome for _ in range(2)} == {"a"}
                assert time.monotonic() - began > 4, "the silent member was not tried"


def rejecting(*arguments, **fields):
    return balancer(pool(A), policy("REJECT", rule(*arguments, **fields)))


def diverting(target, *arguments, **listener):
    to_target = policy("REDIRECT_TO_POOL", rule(*arguments), redirect_pool=target)
    return balancer(pool(A), to_target, **listener)


def examples():
    everything, plain = ("PATH", "STARTS_WITH", "/"), Request()
    verified = ("SSL_VERIFY_RESULT", "EQUAL_TO", "0")
    forwarding = {"insert_headers": {"X-Forwarded-For": "true"}}
    hello = pool(A, protocol="TCP", health_monitor=monitor("TLS-HELLO"))
    https = pool(members.OUTDATED, health_monitor=monitor("HTTPS"), **VERIFYING)
    d = differences
    return {
        d.normal_form: (rejecting("PATH", "EQUAL_TO", "/admin"), Request("/%61dmin")),
        d.host_with_port: (rejecting("HOST_NAME", "EQUAL_TO", "a"), Request("/", {"Host": "a:1"})),
        d.whole_line: (rejecting("HEADER", "EQUAL_TO", "a,b", key="X"), Request("/", {"X": "a,b"})),
        d.extension_alone: (rejecting("FILE_TYPE", "REGEX", "^jpg$"), Request("/a.jpg")),
        d.file_type: d.WHOLE_PATH_AS_FILE_TYPE
        and (rejecting("FILE_TYPE", "EQUAL_TO", "jpg"), Request("/a.jpg")),
        d.punctuation: (rejecting("HEADER", "REGEX", '"a b"', key="X"), Request("/", {"X": "a b"})),
        d.unverified: (
            diverting(pool(B), *verified, client_authentication="OPTIONAL", **AUTHENTICATING),
            plain,
        ),
        d.disabled_pool: (diverting(pool(B, enabled=False), *everything), plain),
        d.forged_headers: (balancer(pool(A)), Request("/", {"X-SSL-Client-CN": "forged"})),
        d.forwarded_to_proxy_pool: (
            balancer(pool(PROXIED[0], protocol="PROXY"), **forwarding),
            plain,
        ),
        d.hsts_everywhere: HAS_HSTS and (balancer(None, hsts_max_age=60, **TLS), plain),
        d.own_cookie: (diverting(pool(B, persistence="HTTP_COOKIE"), *everything), plain),
        d.hello: (balancer(hello, protocol="TCP"),),
        d.verified_despite_monitor: (balancer(https), plain),
        d.only_sni: (balancer(pool(A), protocol="TERMINATED_HTTPS", sni=[BLOG.ref]), plain),
    }


@pytest.mark.parametrize("difference", differences.INTENDED, ids=lambda d: d.covers.__name__)
def test_each_intended_difference_is_real_and_documented(difference):
    manual = (Path(__file__).parents[2] / "docs/migrate-from-amphora.md").read_text()
    assert difference.text in " ".join(manual.split())
    if not (example := examples()[difference]):
        pytest.skip("this Octavia does not differ so")
    assert compare(*example)[1] == {difference}

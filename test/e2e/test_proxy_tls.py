"""TLS that ends at the proxies, passes through them, or starts there."""

import hashlib
import ssl
from types import SimpleNamespace

import pytest
from stack import agents, lab, pki, proxies
from stack.graph import FORWARDED, front, http, https, in_order, pool, rule, to_url
from stack.web import Way

pytestmark = pytest.mark.usefixtures("host_agents")

DEFAULT = {"web1", "web2"}
HAS_HSTS = lab.release("python3-octavia") >= (13,)
CIPHER = "ECDHE-RSA-AES128-GCM-SHA256"
CLIENT_HEADERS = "CN DN Has-Cert Not-After Not-Before SHA1 Verify".split()


@pytest.fixture(scope="module")
def certificates():
    authority = pki.Certificate("authority")
    names = ("default", "other", "alice", "bob", "revoked", "member", "proxy")
    issued = {name: authority.issue(f"{name}.example") for name in names}
    return SimpleNamespace(authority=authority, stranger=pki.Certificate("stranger"), **issued)


@pytest.fixture
def tls(certificates):
    return pki.client(certificates.authority)


@pytest.fixture(scope="module")
def balancer(cloud, make_shared, certificates):
    c = certificates
    crl = c.authority.revoke(c.revoked)
    clients = {"client_ca_tls_container_ref": c.authority.ref, "client_crl_container_ref": crl}
    names = [f"X-SSL-Client-{name}" for name in CLIENT_HEADERS] + ["X-SSL-Issuer"]
    clients["insert_headers"] = FORWARDED | dict.fromkeys(names, "true")
    hsts = {"hsts_max_age": 600, "hsts_include_subdomains": True, "hsts_preload": True}
    by_certificate = in_order(
        to_url("http://none.test/", rule("SSL_CONN_HAS_CERT", "EQUAL_TO", "True", invert=True)),
        to_url("http://alice.test/", rule("SSL_DN_FIELD", "STARTS_WITH", "alice", key="CN")),
        to_url("http://verified.test/", rule("SSL_VERIFY_RESULT", "EQUAL_TO", "0")),
    )
    old = {"tls_versions": ["TLSv1.2"], "tls_ciphers": CIPHER, "alpn_protocols": ["http/1.1"]}
    # Octavia fails on a graph in which a pool with TLS leaves out any of those three fields.
    encrypted = old | {"tls_enabled": True}
    verified = encrypted | {"ca_tls_container_ref": c.authority.ref}

    def secure(certificate, client_authority=None, **options):
        context = pki.server(certificate, client_authority)
        return make_shared.sites(cloud.web3, tls=context, **options)

    mutual = pool("mutual", secure(c.member, c.authority), tls_container_ref=c.proxy.ref)
    untrusted = secure(c.revoked) + secure(c.stranger)
    return make_shared.balancer(
        cloud.front,
        http(80, pool("web", make_shared.sites(cloud.web1, cloud.web2))),
        https(443, "web", c.default, sni_container_refs=[c.other.ref], **hsts if HAS_HSTS else {}),
        https(444, "web", c.default, **old),
        https(445, "web", c.default, client_authentication="MANDATORY", **clients),
        https(446, "web", c.default, client_authentication="OPTIONAL", **clients)
        | {"l7policies": by_certificate},
        https(449, "web", c.default, client_authentication="OPTIONAL", **clients),
        front("HTTPS", 447, pool("through", secure(c.member, proxy_protocol=True), "PROXYV2")),
        front("HTTPS", 448, pool("direct", secure(c.member), "HTTPS", "SOURCE_IP_PORT")),
        http(81, mutual | verified),
        http(82, pool("untrusted", untrusted, crl_container_ref=crl, **verified)),
        http(83, pool("unverified", secure(c.stranger), **encrypted)),
        provider="ovnlb",
    )


def test_termination(way, tls):
    assert way.outcomes(443, tls=tls) == DEFAULT
    headers = way.get(443, tls=tls).seen["headers"]
    assert headers["x-forwarded-for"] == way.client.address()
    assert (headers["x-forwarded-port"], headers["x-forwarded-proto"]) == ("443", "https")


def test_sni(way, tls, certificates):
    default, other = certificates.default, certificates.other
    for name, expected in {None: default, "other.example": other, "x.example": default}.items():
        with way.session(443, tls=tls, server_name=name) as session:
            assert session.connect().getpeercert(binary_form=True) == expected.der(), name


def test_alpn_and_http2(way, balancer, certificates):
    def version(port):
        return lab.run(
            *("ip", "netns", "exec", way.client.namespace, "curl", "-fsSm20", "--http2"),
            *("--cacert", certificates.authority.path, "-o", "/dev/null", "-w", "%{http_version}"),
            *("--resolve", f"default.example:{port}:{way.address}"),
            f"https://default.example:{port}/",
        )

    assert "h2" in balancer.api.get(balancer.listener(443))["alpn_protocols"]
    assert (version(443), version(444)) == ("2", "1.1")


def test_versions_and_ciphers(way, tls):
    with way.session(443, tls=tls) as new, way.session(444, tls=tls) as old:
        assert new.connect().version() == "TLSv1.3"
        assert (old.connect().version(), old.connect().cipher()[0]) == ("TLSv1.2", CIPHER)
    tls.maximum_version = ssl.TLSVersion.TLSv1_2
    tls.set_ciphers("ECDHE-RSA-AES256-GCM-SHA384")
    assert way.get(443, tls=tls).outcome in DEFAULT
    assert "HANDSHAKE_FAILURE" in way.get(444, tls=tls).outcome


@pytest.mark.skipif(not HAS_HSTS, reason="Octavia has no HSTS yet")
def test_hsts(way, tls):
    header = way.get(443, tls=tls).headers["strict-transport-security"]
    assert header.replace(";", " ").split() == ["max-age=600", "includeSubDomains", "preload"]
    assert "strict-transport-security" not in way.get(444, tls=tls).headers


def test_mandatory_client_certificate(way, certificates):
    def get(certificate):
        forged = {"X-SSL-Client-CN": "root"}
        return way.get(445, "/", forged, tls=pki.client(certificates.authority, certificate))

    seen = get(certificates.alice).seen["headers"]
    assert seen["x-forwarded-for"] == way.client.address()
    assert seen["x-ssl-client-cn"] == "alice.example"
    assert (seen["x-ssl-client-dn"], seen["x-ssl-issuer"]) == ("/CN=alice.example", "/CN=authority")
    assert (seen["x-ssl-client-has-cert"], seen["x-ssl-client-verify"]) == ("1", "0")
    assert seen["x-ssl-client-sha1"].lower() == hashlib.sha1(certificates.alice.der()).hexdigest()
    assert seen["x-ssl-client-not-before"] < seen["x-ssl-client-not-after"]
    for certificate in (None, certificates.revoked, certificates.stranger):
        assert not get(certificate).seen


def test_headers_about_a_client_with_no_certificate(way, tls):
    forged = {"X-SSL-Client-Has-Cert": "1", "X-SSL-Client-CN": "root"}
    seen = way.get(449, "/", forged, tls=tls).seen["headers"]
    assert (seen["x-ssl-client-has-cert"], seen["x-ssl-client-verify"]) == ("0", "0")
    assert (seen["x-ssl-client-cn"], seen["x-ssl-issuer"]) == ("", "")
    assert "x-ssl-client-cn" not in way.get(80, "/", forged).seen["headers"]


def test_rules_about_an_optional_client_certificate(way, certificates):
    for name, expected in {"nobody": "none", "alice": "alice", "bob": "verified"}.items():
        tls = pki.client(certificates.authority, getattr(certificates, name, None))
        assert way.get(446, tls=tls).headers["location"] == f"http://{expected}.test/"


def test_pass_through(way, tls, certificates):
    for port in (447, 448):
        with way.session(port, tls=tls) as session:
            assert session.connect().getpeercert(binary_form=True) == certificates.member.der()
    assert way.get(447, tls=tls).seen["proxy"][1] == way.client.address()
    assert way.get(448, tls=tls).seen["peer"] != way.client.address(), "a proxy carries it too"


def test_tls_to_members(way):
    seen = way.get(81).seen
    assert (seen["client"], seen["tls"]) == ("proxy.example", ["TLSv1.2", CIPHER])
    assert seen["headers"]["x-forwarded-for"] == way.client.address()
    assert way.outcomes(82, count=6) == {503}
    assert way.get(83).outcome == "web3"


def test_last_sni_certificate_goes_in_an_update_that_changes_more(cloud, make, certificates, tls):
    c, web = certificates, pool("web", make.sites(cloud.web1))
    listener = https(443, web, c.default, sni_container_refs=[c.other.ref])
    own = make.balancer(cloud.front, listener, provider="ovnlb")
    proxies.await_hosts(own, cloud.front, *agents.HOSTS)

    own.update(own.listener(443), default_tls_container_ref=c.member.ref, sni_container_refs=[])

    with Way(cloud.near, own.vip).session(443, tls=tls, server_name="other.example") as session:
        assert session.connect().getpeercert(binary_form=True) == c.member.der()

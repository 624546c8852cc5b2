"""Seeded random listeners and requests. CONFIGURATIONS says how many, and SEED which."""

import os
import random

import members
import objects
import pytest
from comparison import Request, compare

FIRST = int(os.environ.get("SEED") or 1)
SEEDS = range(FIRST, FIRST + int(os.environ.get("CONFIGURATIONS") or 40))

PATHS = ["/", "/admin", "/admin/x", "/api/v1", "/api?next=/admin", "/a.jpg", "/dump.sql.gz"]
PATHS += ["/uploads/x.php", "/ADMIN", "/%61dmin", "//admin", "/x/../admin"]
HEADERS = {
    "Host": ["shop.example", "SHOP.example", "api.shop.example", "shop.example:443"],
    "X-Forwarded-For": ["192.0.2.1", "192.0.2.1, 192.0.2.2", "192.0.2.2"],
    "X-Tier": ["gold", "Gold", "gold, silver", "silver"],
    "Cookie": ["tier=gold", "a=b; tier=silver", "tier=golden; tier=gold"],
    "X-Forwarded-Proto": ["forged"],
    "X-SSL-Client-CN": ["forged"],
}
# Each entry has a rule's type and key, its plain values, and its regular expressions.
TEXT_RULES = [
    ("PATH", None, ["/", "/admin", "/api", "min", ".jpg"], ["^/a", "min$", r"^/api/v\d"]),
    ("HOST_NAME", None, ["shop.example", "api.", "Example"], [r"^[a-z]+\.example$"]),
    ("HEADER", "X-Tier", ["gold", "silver", "old"], ["^[Gg]old$"]),
    ("HEADER", "X-Forwarded-For", ["192.0.2.1", "192.0.2.2"], [r"\.1$"]),
    ("COOKIE", "tier", ["gold", "silver", "en"], ["^gold$"]),
    ("FILE_TYPE", None, ["jpg", ".sql.gz", ".php"], [r"/uploads/.*\.php$", "^jpg$", "gz$"]),
]
DN_RULE = ("SSL_DN_FIELD", "CN", ["alice", "b", "li"], ["^(alice|bob)$"])
FORWARDED = ["X-Forwarded-For", "X-Forwarded-Port", "X-Forwarded-Proto"]
CERTIFICATE_HEADERS = ["X-SSL-Issuer"] + [
    f"X-SSL-Client-{name}"
    for name in ("CN", "DN", "Has-Cert", "Not-After", "Not-Before", "SHA1", "Verify")
]


class Dice(random.Random):
    def chance(self, share):
        return self.random() < share

    def some(self, choices, share):
        return [each for each in choices if self.chance(share)]

    def pool(self, index):
        """Only one of its members can answer, so the answer names the pool."""
        kind = self.choice(["HTTP"] * 3 + ["TLS", "PROXY", "PROXYV2"])
        servers = {"HTTP": members.PLAIN, "TLS": members.SECURE}.get(kind, members.PROXIED)
        fields = {"protocol": kind, "enabled": self.chance(0.95)}
        if kind == "TLS":
            fields |= {"protocol": "HTTP", "tls_enabled": True}
            fields["ca_tls_certificate_id"] = self.choice([None, members.AUTHORITY.ref])
        idle = self.some([{"weight": 0}, {"enabled": False}, {"backup": True}], 0.2)
        all_members = [objects.member(servers[index], weight=self.randint(1, 256))]
        all_members += [objects.member(members.SICK, name=str(why), **why) for why in idle]
        if self.chance(0.04):
            fields["health_monitor"] = objects.monitor(self.choice(["TCP", "HTTP"]))
        return objects.pool(
            *all_members,
            lb_algorithm=self.choice(["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP"]),
            persistence=self.choice([None, None, None, "HTTP_COOKIE", "SOURCE_IP"]),
            **fields,
        )

    def rule(self, authenticates):
        fields = {"invert": self.chance(0.25), "enabled": self.chance(0.9)}
        if authenticates and self.chance(0.3):
            kind, value = self.choice([("SSL_CONN_HAS_CERT", "True"), ("SSL_VERIFY_RESULT", "0")])
            return objects.rule(kind, "EQUAL_TO", value, **fields)
        kind, key, values, expressions = self.choice(TEXT_RULES + [DN_RULE] * 2 * authenticates)
        partial = [] if kind == "FILE_TYPE" else ["STARTS_WITH", "ENDS_WITH", "CONTAINS"]
        comparison = self.choice(["EQUAL_TO", "REGEX", *partial])
        value = self.choice(expressions if comparison == "REGEX" else values)
        return objects.rule(kind, comparison, value, key=key, **fields)

    def policy(self, pools, authenticates):
        code, url = self.choice([301, 302, 303, 307, 308]), f"https://{self.randrange(99)}.example"
        action, fields = self.choice([
            ("REJECT", {}),
            ("REDIRECT_TO_POOL", {"redirect_pool": self.choice(pools)}),
            ("REDIRECT_TO_URL", {"redirect_url": f"{url}/x?y=z", "redirect_http_code": code}),
            ("REDIRECT_PREFIX", {"redirect_prefix": url, "redirect_http_code": code}),
        ])
        rules = [self.rule(authenticates) for _ in range(self.choice([0, 1, 1, 1, 2, 2, 3]))]
        return objects.policy(action, *rules, enabled=self.chance(0.9), **fields)

    def balancer(self):
        pools, fields, headers = [self.pool(i) for i in range(3)], {}, FORWARDED
        if self.chance(0.4):
            fields = {"protocol": "TERMINATED_HTTPS", "tls_certificate_id": members.SHOP.ref}
            fields["sni"] = self.some([members.BLOG.ref], 0.5)
            headers = FORWARDED + CERTIFICATE_HEADERS
            if objects.HAS_HSTS and self.chance(0.3):
                fields |= {"hsts_max_age": 60, "hsts_include_subdomains": self.chance(0.5)}
            if self.chance(0.6):
                fields["client_authentication"] = self.choice(["OPTIONAL", "MANDATORY"])
                fields["client_ca_tls_certificate_id"] = members.AUTHORITY.ref
                fields["client_crl_container_id"] = self.choice([None, members.CRL])
        authenticates = "client_authentication" in fields
        return objects.balancer(
            pools[0] if self.chance(0.9) else None,
            *(self.policy(pools, authenticates) for _ in range(self.randrange(6))),
            insert_headers=dict.fromkeys(self.some(headers, 0.4), "true"),
            **fields,
        )

    def request(self):
        clients = [None, members.ALICE, members.BOB] * 2 + [members.REVOKED, members.STRANGER]
        return Request(
            self.choice(PATHS),
            {name: self.choice(HEADERS[name]) for name in self.some(HEADERS, 0.4)},
            self.choice(clients),
            self.choice([None, "shop.example", "shop.example", "blog.example"]),
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_both_sides_agree(seed):
    dice = Dice(seed)
    compare(dice.balancer(), *(dice.request() for _ in range(12)))

"""The cloud's REST APIs, as its admin unless another user is named."""

import functools
import os
import re

import requests

# Octavia reads a load balancer before it locks it. If any provider's report of health comes in
# between, MariaDB 11.8 rolls the request back, and Octavia leaves it to the client to try again.
# The same happens to the project's quota if another of its objects is deleted at that moment.
_COLLISION = re.compile("Record has changed since last read|Unable to lock the project")
TIMEOUT = 120


class Refused(Exception):
    """Reads "STATUS for METHOD URL: BODY"."""


@functools.cache
def _token(name):
    """Each user has a project of the same name, and the lab's one password."""
    domain = {"id": "default"}
    user = {"name": name, "domain": domain, "password": os.environ["OS_PASSWORD"]}
    auth = {
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"name": name, "domain": domain}},
    }
    url = os.environ["OS_AUTH_URL"] + "/auth/tokens"
    return requests.post(url, json={"auth": auth}, timeout=60).headers["X-Subject-Token"]


class Api:
    """Adds and removes the envelope, such as {"port": ...}, around every object."""

    def __init__(self, url, user="admin"):
        self._url = url
        self._user = user

    def as_user(self, name):
        return Api(self._url, name)

    def request(self, method, path, body=None, **query):
        for _ in range(3):
            reply = requests.request(
                method,
                f"{self._url}/{path}",
                json=body,
                params=query,
                headers={"X-Auth-Token": _token(self._user)},
                timeout=TIMEOUT,
            )
            if reply.status_code not in (500, 503) or not _COLLISION.search(reply.text):
                break
        if not reply.ok:
            raise Refused(f"{reply.status_code} for {method} {reply.url}: {reply.text}")
        content = reply.json() if reply.content else {}
        return next((v for k, v in content.items() if not k.endswith("links")), None)

    def get(self, path, **query):
        return self.request("GET", path, **query)

    def create(self, collection, **fields):
        return self.request("POST", collection, _envelope(collection, fields))

    def update(self, path, **fields):
        return self.request("PUT", path, _envelope(path.rpartition("/")[0], fields))

    def delete(self, path, **query):
        self.request("DELETE", path, **query)


def id_of(path):
    return path.rpartition("/")[2]


def _envelope(collection, fields):
    plural = collection.rpartition("/")[2].replace("-", "_")
    return {plural.replace("policies", "policy").removesuffix("s"): fields}


keystone = Api(os.environ["OS_AUTH_URL"])
neutron = Api("http://127.0.0.1:9696/v2.0")
octavia = Api("http://127.0.0.1:9876/v2/lbaas")

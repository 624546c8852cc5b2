"""The shim's driver, with every call to the daemon also written to $LAB_DIR/tmp/calls.jsonl.

On octavia-api's PYTHONPATH, the .dist-info beside this file hides the shim's own entry points.
"""

import os

from ovnlb_driver import client
from ovnlb_driver.driver import OvnProviderDriver as RecordingDriver  # noqa: F401

_post = client.call


def _record_and_post(address, path, body):
    method = path.removeprefix("/v1/driver/").partition("?")[0]
    with open(os.environ["LAB_DIR"] + "/tmp/calls.jsonl", "a") as calls:
        print(client._encode({"method": method} | body), file=calls)
    return _post(address, path, body)


client.call = _record_and_post

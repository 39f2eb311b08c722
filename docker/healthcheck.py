"""The image's health check: exits 0 when the proxy at ACHAOS_LISTEN says that it is well."""

import os
import sys
from http.client import HTTPConnection  # unlike urllib, it ignores HTTP_PROXY

host, _, port = os.environ["ACHAOS_LISTEN"].rpartition(":")
host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "::1"}.get(host, host.strip("[]"))
connection = HTTPConnection(host, int(port), timeout=4)
try:
    connection.request("GET", "/healthz", headers={"Host": "localhost"})
    status = connection.getresponse().status
except OSError as error:
    sys.exit(f"no answer: {error}")
sys.exit(0 if status == 200 else f"status {status}")

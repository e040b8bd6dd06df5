"""The Docker path, against a stand-in that speaks Docker's API and starts nothing."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.broker import KAFKA_VERSION
from tests.support.broker_choice import BROKER_VARIABLE

LOG = b"Kafka Server started\n"
CONTAINER = {"Id": "c" * 64, "State": {"Status": "running"}, "Config": {"Tty": True}}


class StandInDocker(BaseHTTPRequestHandler):
    def answer(self):
        route = re.sub(r"^/v[0-9.]+/|^/|\?.*|/c{64}", "", self.path)
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.calls[f"{self.command} {route}"] = json.loads(sent or "null")
        plain = {"_ping": b"OK", "containers/logs": LOG, "version": b'{"ApiVersion": "1.43"}'}
        body = plain.get(route, json.dumps(CONTAINER).encode())
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


def test_a_container_is_started_on_the_address_given_out_and_then_removed():
    script = "from tests.support.broker_choice import *\nwith shared_broker() as at: print(at)"
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInDocker) as docker:
        docker.calls = {}
        threading.Thread(target=docker.serve_forever, args=(0.01,), daemon=True).start()
        settings = {
            BROKER_VARIABLE: "",
            "DOCKER_HOST": f"tcp://127.0.0.1:{docker.server_port}",
            "TESTCONTAINERS_RYUK_DISABLED": "true",
        }
        root, env = Path(__file__).parents[2], os.environ | settings
        printed = subprocess.check_output([sys.executable, "-c", script], cwd=root, env=env)
        docker.shutdown()
    address, created = printed.decode().strip(), docker.calls["POST containers/create"]
    assert created["Image"] == f"apache/kafka:{KAFKA_VERSION}"
    (binding,) = created["HostConfig"]["PortBindings"]["9092/tcp"]
    network = docker.calls["POST networks/create"]
    assert created["HostConfig"]["NetworkMode"] == network["Name"]
    host = network["Options"]["com.docker.network.bridge.host_binding_ipv4"]
    assert address == f"{host}:{binding['HostPort']}"
    assert f"HOST://{address}," in "".join(created["Env"])
    assert {"POST containers/start", "DELETE containers", "DELETE networks"} <= docker.calls.keys()

import contextlib
import resource
import socket

import psutil

from tests.support.deployment import eventually
from tests.support.events import evidence


def test_idle_connections_are_capped_and_closed_and_shut_no_probe_out(deployment, with_params):
    worker = deployment.worker(*with_params, "--role", "decide").wait_until_ready()
    supervisor, decider = worker.processes()[:2]
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    if psutil.LINUX:
        supervisor.rlimit(psutil.RLIMIT_NOFILE, (1024, most))
    at_rest = supervisor.num_fds()
    with contextlib.ExitStack() as stack:
        for number in range(1100):
            idle = stack.enter_context(socket.create_connection(("127.0.0.1", worker.port), 10))
            # Silent ones, ones that never end their request, and ones that stay on after it.
            idle.sendall([b"", b"GET /hea", b"GET /other HTTP/1.1\r\nHost: a\r\n\r\n"][number % 3])
            if number % 50 == 0:
                assert worker.get("/healthz")[0] == 200
        assert supervisor.num_fds() < at_rest + 300

        decider.kill()
        deployment.send(deployment.names.evidence, [evidence("a")])
        deployment.wait_for_decisions(1)
        eventually(lambda: supervisor.num_fds() < at_rest + 10, timeout=20)

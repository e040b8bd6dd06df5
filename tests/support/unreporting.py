"""Makes a broker seem to lack settings, as other makes do, by renaming them in transit."""

import contextlib
import socket
import socketserver
import threading

_DESCRIBE_CONFIGS = 32


@contextlib.contextmanager
def unreporting(broker, settings):
    """Yields an address that stands for `broker`, which must be the cluster's only node."""
    host, port = broker.split(":")

    class Relay(socketserver.StreamRequestHandler):
        def handle(self):
            with socket.create_connection((host, port)) as upstream, contextlib.suppress(OSError):
                answers = upstream.makefile("rb")
                while request := _frame(self.rfile):
                    upstream.sendall(request)
                    answer = _frame(answers).replace(theirs, ours)
                    if int.from_bytes(request[4:6]) == _DESCRIBE_CONFIGS:
                        for setting in map(str.encode, settings):
                            answer = answer.replace(setting, setting.upper())
                    self.wfile.write(answer)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        own_port = server.server_address[1]
        theirs, ours = host.encode() + int(port).to_bytes(4), b"127.0.0.1" + own_port.to_bytes(4)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{own_port}"
        finally:
            server.shutdown()


def _frame(stream):
    size = stream.read(4)
    return size + stream.read(int.from_bytes(size))

"""One Apache Kafka node on 127.0.0.1, run from Apache's jars on the local Java.

`python -m tests.support.broker` runs one in the foreground.
"""

import argparse
import contextlib
import functools
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

POM = Path(__file__).with_name("pom.xml")
KAFKA_VERSION = ElementTree.parse(POM).findtext(".//{*}dependency/{*}version")
CLUSTER_ID = "Z3JvdW5kZWQtZGVjaXNpbw"
START_SECONDS = 120
STOP_SECONDS = 60

# Tests end before the optimising compiler pays for itself.
QUICK_JVM = ("-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
FULL_JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")

PROPERTIES = {
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "4",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "4",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "500",
    "log.initial.task.delay.ms": "1000",
    "log.retention.check.interval.ms": "1000",
    "log.cleaner.backoff.ms": "1000",
    "log.cleaner.dedupe.buffer.size": str(16 * 2**20),
    "log.segment.delete.delay.ms": "1000",
    # After a kill, the node can register again only once its old session has lapsed.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "6000",
}

# The pipe on standard input closes when the parent ends, even by SIGKILL; the subshell then
# kills its own process group, which holds only itself and Java.
DIE_WITH_PARENT = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@"'


class BrokerUnavailable(Exception):
    """This machine lacks what a broker needs."""


def _own_ports():
    """Below those that the system hands out, and apart for each parallel test worker."""
    first = 20_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw11")[2:]) % 12)
    return itertools.cycle(first + (os.getpid() * 37 + step) % 1000 for step in range(1000))


_PORTS = _own_ports()


def free_port():
    """Not one that was given a moment ago and is still to be listened on."""
    for port in itertools.islice(_PORTS, 1000):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("no port is free")


def maven(*goal):
    """Runs a goal that takes jars from the user's Maven cache, and downloads those it lacks."""
    missing = [program for program in ("java", "mvn") if not shutil.which(program)]
    if missing:
        raise BrokerUnavailable(
            f"Kafka needs Java 17+ and Maven; not on PATH: {', '.join(missing)}"
        )
    done = subprocess.run(
        ["mvn", "--batch-mode", "--quiet", "--file", POM, *goal], capture_output=True, text=True
    )
    if done.returncode:
        raise BrokerUnavailable(f"Maven failed at {goal[0]}:\n{done.stdout}{done.stderr}")


@functools.cache
def classpath():
    with tempfile.TemporaryDirectory() as scratch:
        listing = Path(scratch, "classpath")
        maven("dependency:build-classpath", f"-Dmdep.outputFile={listing}")
        return listing.read_text()


class LocalBroker:
    """A KRaft node that keeps its data and its port across restarts.

    `properties` override the server's and are read at each start. `listeners`,
    `advertised.listeners` and `listener.security.protocol.map` are added to the node's own
    PLAINTEXT and CONTROLLER entries, so {"listeners": "SSL://127.0.0.1:9093"} opens a second port.
    `plugins` are further entries of the class path.
    """

    def __init__(self, directory, port=None, properties=None, jvm=QUICK_JVM, plugins=()):
        self.directory = Path(directory).absolute()
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.properties = dict(properties or {})
        self.log = self.directory / "broker.log"
        self.process = None
        self._jvm, self._plugins = jvm, plugins
        self._controller = f"127.0.0.1:{free_port()}"
        # Further nodes, with process.roles=broker, name this as controller.quorum.voters.
        self.voter = f"1@{self._controller}"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Return once the broker serves requests."""
        if self.process:
            raise RuntimeError(f"The broker on {self.address} is already running")
        self.directory.mkdir(parents=True, exist_ok=True)
        config = self.directory / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in self._config().items()))
        if not (self.directory / "data" / "meta.properties").exists():
            self._format(config)
        java = _java(self._jvm, *self._plugins)
        with self.log.open("ab") as log:
            log_start = log.tell()
            self.process = subprocess.Popen(
                ["sh", "-c", DIE_WITH_PARENT, "sh", *java, "kafka.Kafka", config],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            self._await_started(log_start)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        """Shut down cleanly, as in a rolling restart."""
        self._end(signal.SIGTERM)

    def kill(self):
        """End at once, as in a crash."""
        self._end(signal.SIGKILL)

    def limit_producers(self, client_id, bytes_per_s):
        """Sets a quota, or with None lifts it."""
        setting = "producer_byte_rate"
        change = (
            ["--add-config", f"{setting}={bytes_per_s}"]
            if bytes_per_s
            else ["--delete-config", setting]
        )
        whose = ["--entity-type", "clients", "--entity-name", client_id]
        tool = ["kafka.admin.ConfigCommand", "--bootstrap-server", self.address, "--alter"]
        subprocess.run([*_java(QUICK_JVM), *tool, *whose, *change], capture_output=True, check=True)

    def _end(self, signal_number):
        process, self.process = self.process, None
        if process:
            with process:
                process.send_signal(signal_number)
                process.wait(STOP_SECONDS)

    def _config(self):
        extra = self.properties
        listeners = _join(f"PLAINTEXT://{self.address}", extra.get("listeners"))
        controller = None if "process.roles" in extra else f"CONTROLLER://{self._controller}"
        advertised = extra.get("advertised.listeners", extra.get("listeners"))
        protocols = [
            f"{name}:{name}" for name in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
        ]
        return {
            "process.roles": "broker,controller",
            "node.id": "1",
            "controller.quorum.voters": self.voter,
            "controller.listener.names": "CONTROLLER",
            "log.dirs": self.directory / "data",
            **PROPERTIES,
            **extra,
            "listeners": _join(listeners, controller),
            "advertised.listeners": _join(f"PLAINTEXT://{self.address}", advertised),
            "listener.security.protocol.map": _join(
                *protocols, "CONTROLLER:PLAINTEXT", extra.get("listener.security.protocol.map")
            ),
        }

    def _format(self, config):
        tool = ["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config", config]
        java = _java(QUICK_JVM, *self._plugins)
        result = subprocess.run([*java, *tool], capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"Kafka could not format its data:\n{result.stdout}{result.stderr}")

    def _await_started(self, log_start):
        deadline = time.monotonic() + START_SECONDS
        while b"Kafka Server started" not in (output := self.log.read_bytes()[log_start:]):
            if self.process.poll() is not None or time.monotonic() > deadline:
                complaints = [line for line in output.splitlines() if b" INFO " not in line]
                cause = b"\n".join(complaints[:40]).decode(errors="replace")
                raise RuntimeError(f"Kafka did not start on {self.address}:\n{cause}")
            time.sleep(0.1)


def _java(jvm, *plugins):
    logging = "-Dorg.slf4j.simpleLogger.showDateTime=true"
    path = os.pathsep.join([classpath(), *map(str, plugins)])
    return ["java", *jvm, logging, "-Djava.net.preferIPv4Stack=true", "-cp", path]


def _join(*entries):
    """Kafka refuses a list that repeats an entry."""
    return ",".join(dict.fromkeys(part for entry in entries if entry for part in entry.split(",")))


def main():
    parser = argparse.ArgumentParser(description="Run Apache Kafka until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--heap", default="1g")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="kafka-") as directory,
        LocalBroker(directory, arguments.port, jvm=(*QUICK_JVM, f"-Xmx{arguments.heap}")) as broker,
    ):
        print(f"Apache Kafka {KAFKA_VERSION} is on {broker.address}, with its data in {directory}.")
        print("Ctrl-C stops it and deletes the data.", flush=True)
        sys.exit(f"Kafka ended with status {broker.process.wait()}")


if __name__ == "__main__":
    try:
        main()
    except (BrokerUnavailable, RuntimeError) as error:
        sys.exit(str(error))

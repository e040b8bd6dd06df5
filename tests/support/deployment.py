"""A deployment on a real broker: the shipped commands as processes, and another client's view.

Topics are written and read with librdkafka, which shares no code with the worker's client.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

import confluent_kafka
import psutil
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)
from prometheus_client.parser import text_string_to_metric_families

from tests.support.broker import free_port
from tests.support.events import heartbeat
from tests.support.release import release_environment
from worker.topics.names import Names

COMMAND = [sys.executable, "-P", "-m", "worker"]
_QUIET = {"log_level": 0, "enable.metrics.push": False}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(check, timeout=60, every=0.2):
    """Returns the first true result of `check`."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(every)
    return result


class Worker:
    """One `run`, in a process group of its own."""

    def __init__(self, arguments, directory, env=None, release=None):
        self.release = release
        self.port, self.directory = free_port(), Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.directory / "data"
        self.arguments, self._env = arguments, env or {}
        self.process = None

    def start(self):
        own = ["--port", str(self.port), "--data-dir", str(self.data_dir)]
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "run", *map(str, self.arguments), *own],
                stdout=log,
                stderr=log,
                start_new_session=True,
                env=release_environment(self.release) | self._env,
            )
        return self

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def get(self, path):
        """The status code and body, or (None, "") if nothing answers."""
        try:
            with _DIRECT.open(f"http://127.0.0.1:{self.port}{path}", timeout=5) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def wait_until_ready(self, timeout=90):
        def ready():
            assert self.process.poll() is None, self.log
            return self.get("/readyz")[0] == 200

        eventually(ready, timeout, every=0.1)
        return self

    def metric(self, name, **labels):
        """The sum of the matching samples, or None if there are none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"grounded_decision_{name}"
            and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def refusal(self):
        """Its log, once it has stopped with a message."""
        assert self.process.wait(90) == 1
        assert "Traceback" not in self.log
        return self.log

    def wait_for_metric(self, name, expected, **labels):
        eventually(lambda: self.metric(name, **labels) == expected)

    def signal_all(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


class Deployment:
    def __init__(self, broker, directory, release=None):
        self.broker, self.directory, self.release = broker, Path(directory), release
        app = f"t{uuid.uuid4().hex[:10]}"
        self.names = Names(app, f"{app}-evidence", f"{app}-outcomes", f"{app}-decisions")
        self.workers = []
        # For every worker.
        self.options = ()
        # Another address for the workers, such as a Link's.
        self.workers_broker = None
        self._client = {"bootstrap.servers": broker, **_QUIET}
        self.admin = AdminClient(self._client)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        for worker in self.workers:
            worker.kill()
            if error_type:
                print(f"--- the worker on port {worker.port}\n{worker.log[-6000:]}")
        topics = [*self.names.all_topics]
        for deleting in self.admin.delete_topics(topics, request_timeout=5).values():
            deleting.exception()

    def worker(self, *options, window="1h", env=None):
        """Starts a `run` without waiting for it."""
        arguments = ["--broker", self.workers_broker or self.broker, "--app", self.names.app]
        arguments += ["--outcome-window", window]
        for role, topic in self.names.user_topics.items():
            arguments += [f"--{role}-topic", topic]
        directory = self.directory / f"w{len(self.workers)}"
        worker = Worker([*arguments, *self.options, *options], directory, env, self.release)
        self.workers.append(worker.start())
        return worker

    def command(self, *arguments, check=True, timeout=300):
        line = [*COMMAND, *map(str, arguments), "--broker", self.broker, "--app", self.names.app]
        env = release_environment(self.release)
        done = subprocess.run(line, capture_output=True, text=True, timeout=timeout, env=env)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def status(self):
        return json.loads(self.command("status", "--json").stdout)

    def wait_for_status(self, timeout=90, **expected):
        """Returns the status once it has these values."""
        deadline = time.monotonic() + timeout
        while True:
            status = self.status()
            found = {name: status.get(name) for name in expected}
            if found == expected:
                return status
            assert time.monotonic() < deadline, f"{found} is not {expected}"
            time.sleep(0.7)

    def create_topic(self, topic, partitions, **configs):
        configs = {name.replace("_", "."): str(value) for name, value in configs.items()}
        self.admin.create_topics([NewTopic(topic, partitions, 1, config=configs)])[topic].result()

    def configure_topic(self, topic, name, value):
        entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()
        eventually(
            lambda: (
                self.admin.describe_configs([resource])[resource].result()[name].value == str(value)
            )
        )

    def delete_group(self, role):
        """As Kafka does with a group that has long been empty."""
        group = self.names.group(role)
        self.admin.delete_consumer_groups([group])[group].result()

    def producer(self, **settings):
        settings = {name.replace("_", "."): value for name, value in settings.items()}
        return confluent_kafka.Producer(self._client | {"enable.idempotence": True} | settings)

    def send(self, topic, values, key=lambda value: None, partition=-1, **settings):
        """Sends dicts as JSON, and bytes or None as they are."""
        producer, failures = self.producer(**settings), []
        for value in values:
            encoded = json.dumps(value).encode() if isinstance(value, dict) else value
            producer.produce(
                topic,
                encoded,
                key(value),
                partition,
                on_delivery=lambda error, _: error and failures.append(error),
            )
        assert producer.flush(60) == 0
        assert not failures

    def read(self, topic, isolation="read_committed"):
        """Every record that the topic holds now."""
        return list(self.stream(topic, isolation))

    def stream(self, topic, isolation="read_committed"):
        consumer = confluent_kafka.Consumer(
            self._client
            | {
                "group.id": "never-joined",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "isolation.level": isolation,
                "fetch.wait.max.ms": 20,
                "fetch.queue.backoff.ms": 10,
            }
        )
        with contextlib.closing(consumer):
            unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
            start = confluent_kafka.OFFSET_BEGINNING
            consumer.assign([confluent_kafka.TopicPartition(topic, n, start) for n in unread])
            while unread:
                for message in consumer.consume(10_000, 0.05):
                    if not message.error():
                        yield message
                    elif message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())

    def decisions(self):
        return [json.loads(message.value()) for message in self.stream(self.names.decisions)]

    def wait_for_decisions(self, count, timeout=60):
        eventually(lambda: len(self.read(self.names.decisions)) >= count, timeout, every=0.3)
        return self.decisions()

    @contextlib.contextmanager
    def heartbeats(self, **fields):
        """Keeps the outcome feed alive in the background."""
        stop = threading.Event()

        def beat():
            producer = self.producer()
            while not stop.wait(0.25):
                producer.produce(self.names.outcomes, json.dumps(heartbeat(**fields)).encode())
            producer.flush(10)

        thread = threading.Thread(target=beat)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def control_records(self):
        return [json.loads(record.value()) for record in self.read(self.names.control)]

"""A real Apicurio Registry on 127.0.0.1, run from its makers' jars, with its schemas in memory."""

import contextlib
import json
import os
import subprocess
import tempfile
import urllib.request
import uuid
from pathlib import Path

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient

from tests.support.broker import DIE_WITH_PARENT, QUICK_JVM, free_port, maven
from tests.support.deployment import eventually
from tests.support.registry import avro, framed

VERSION = "2.3.1.Final"
REGISTRY_VARIABLE = "GROUNDED_DECISION_TEST_REGISTRY"


@contextlib.contextmanager
def shared_registry():
    """Yields the URL at once, so that other tests run while the server starts."""
    if named := os.environ.get(REGISTRY_VARIABLE):
        yield named
        return
    with tempfile.TemporaryDirectory(prefix="apicurio-") as directory:
        artifact = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
        maven("dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={directory}")
        subprocess.run(["tar", "-xzf", *Path(directory).glob("*.gz")], cwd=directory, check=True)
        port = free_port()
        place = "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"
        java = ["java", *QUICK_JVM, *place, "-jar", *Path(directory).glob("*-runner.jar")]
        with subprocess.Popen(
            ["sh", "-c", DIE_WITH_PARENT, "sh", *java],
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        ):
            yield f"http://127.0.0.1:{port}/apis/ccompat/v6"


class Apicurio:
    """Registers schemas as a producer would."""

    def __init__(self, url):
        self.url, self._subjects = url, {}
        self._client = SchemaRegistryClient({"url": url, "timeout": 60})
        eventually(self._answers, timeout=180)

    def _answers(self):
        with contextlib.suppress(Exception):
            return self._client.get_schema_types()

    def register(self, schema, kind="AVRO", references=()):
        """Its id. `references` are pairs of a type's name and the id of its schema."""
        subject = uuid.uuid4().hex
        text = schema if kind == "PROTOBUF" else json.dumps(schema)
        links = [SchemaReference(name, self._subjects[number], 1) for name, number in references]
        number = self._client.register_schema(subject, Schema(text, kind, links))
        self._subjects[number] = subject
        return number

    def register_unchecked(self, schema):
        """By Apicurio's own API, which takes what is not valid Avro."""
        url = self.url.replace("ccompat/v6", "registry/v2/groups/default/artifacts")
        headers = {"Content-Type": "application/json", "X-Registry-ArtifactType": "AVRO"}
        request = urllib.request.Request(url, json.dumps(schema).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)["contentId"]

    def writer(self, schema):
        number, parsed = self.register(schema), fastavro.parse_schema(schema)
        return lambda datum: framed(number, avro(parsed, datum))

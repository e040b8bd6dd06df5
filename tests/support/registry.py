"""A stand-in for a Schema Registry on 127.0.0.1: the three GET routes that a reader uses."""

import base64
import io
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro

ANY_OBJECT = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
NUMBER = ["null", "double"]
EVIDENCE = {
    "type": "record",
    "name": "Evidence",
    "namespace": "shop",
    "fields": [
        {"name": "label_score", "type": NUMBER},
        {"name": "n", "type": ["null", "int", "double"], "default": None},
        {"name": "p_hat", "type": NUMBER, "default": None},
    ],
}


def record_schema(name="Event", **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def evidence_schema(**fields):
    usual = {"case_id": "string", "proposed_action": "string", "evidence": EVIDENCE}
    return record_schema(**usual | fields)


def framed(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


def avro(schema, datum):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, datum)
    return stream.getvalue()


class StandInRegistry:
    def __init__(self, certificate_and_key=None):
        self.schemas, self.requests = {}, []
        # "user:password", if one is demanded.
        self.credentials = None
        # An HTTP status to answer with, or "drop" to close the connection.
        self.trouble = None
        self.answering = threading.Event()
        self.answering.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self._server.handle_error = lambda *_: None
        if certificate_and_key:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate_and_key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        scheme = "https" if certificate_and_key else "http"
        self.url = f"{scheme}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def register(self, schema, kind=None, references=()):
        """Its id, which is also its version under the subject "s"."""
        number = len(self.schemas) + 1
        self.schemas[number] = {
            "schema": json.dumps(schema),
            "references": [{"name": n, "subject": "s", "version": v} for n, v in references],
            **({"schemaType": kind} if kind else {}),
        }
        return number

    def writer(self, schema):
        number, parsed = self.register(schema), fastavro.parse_schema(schema)
        return lambda datum: framed(number, avro(parsed, datum))

    def answer(self, path, authorization):
        self.requests.append(path)
        self.answering.wait(60)
        if self.trouble:
            return self.trouble, "<html>Not today</html>"
        expected = (
            self.credentials and "Basic " + base64.b64encode(self.credentials.encode()).decode()
        )
        if expected and authorization != expected:
            return 401, json.dumps({"error_code": 401, "message": "Unauthorized"})
        match path.partition("?")[0].split("/")[1:]:
            case ["schemas", "types"]:
                return 200, json.dumps(["JSON", "PROTOBUF", "AVRO"])
            case ["schemas", "ids", number] if int(number) in self.schemas:
                return 200, json.dumps(self.schemas[int(number)])
            case ["schemas", "ids", number] if int(number) < 2**31:
                return 404, json.dumps({"error_code": 40403, "message": "Schema not found"})
            case ["subjects", "s", "versions", number]:
                place = {"subject": "s", "version": int(number), "id": int(number)}
                return 200, json.dumps(self.schemas[int(number)] | place)
        return 404, json.dumps({"error_code": 404, "message": "HTTP 404 Not Found"})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = self.server.registry.answer(self.path, self.headers["Authorization"])
        if status != "drop":
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass

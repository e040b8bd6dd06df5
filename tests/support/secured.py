"""A broker with TLS, SASL and Kafka's own authorizer, and the certificates to talk to it."""

import base64
import contextlib
import datetime
import ipaddress
import json
import time
from pathlib import Path

from confluent_kafka import admin
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.broker import LocalBroker, free_port

PASSWORD = "s3cret pass-wörd,=$9"
PLAIN_PASSWORD = "pl4in-s3cret"
KEY_PASSWORD = "k3y-s3cret"
SESSION_MS = 2000

_SECURITY = "org.apache.kafka.common.security"
_SCRAM = f"{_SECURITY}.scram.ScramLoginModule required;"
_OPERATIONS = {"DescribeConfigs": "DESCRIBE_CONFIGS"}
_RESOURCES = {"topic": "TOPIC", "group": "GROUP", "transactional-id": "TRANSACTIONAL_ID"}


class Authority:
    """Issues certificates as PEM files in a directory. Like Strimzi's, they have no key ids."""

    def __init__(self, directory, name):
        self._directory, self._name = Path(directory), _common_name(name)
        self._key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.KeyUsage(*[False] * 5, True, True, False, False)
        extensions = [(x509.BasicConstraints(True, None), True), (usage, True)]
        self.certificate = self._write(name, self._key, extensions)

    def issue(self, name, password=None):
        """The paths of a certificate for 127.0.0.1, and of its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        path = self._directory / f"{name}.key"
        path.write_bytes(
            key.private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.BestAvailableEncryption(password.encode())
                if password
                else serialization.NoEncryption(),
            )
        )
        return self._write(name, key, [(host, False)]), path

    def _write(self, name, key, extensions):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name,
            _common_name(name),
            key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        for extension, critical in extensions:
            builder = builder.add_extension(extension, critical)
        path = self._directory / f"{name}.pem"
        signed = builder.sign(self._key, hashes.SHA256())
        path.write_bytes(signed.public_bytes(serialization.Encoding.PEM))
        return path


def _common_name(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def token(subject="robot", lifetime_s=600):
    """An unsigned JWT, which Kafka's default validator accepts."""
    now = time.time()
    parts = {"alg": "none"}, {"sub": subject, "iat": now - 900, "exp": now + lifetime_s}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
    return b".".join([*encoded, b""]).decode()


class SecuredBroker:
    """Its PLAINTEXT listener is the administrator's: there, everything is allowed."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.authority = Authority(directory, "authority")
        self.ca = self.authority.certificate
        keystore = self.directory / "keystore.pem"
        keystore.write_bytes(b"".join(p.read_bytes() for p in self.authority.issue("broker")[::-1]))
        protocols = {
            "TLS": "SSL",
            "MUTUAL": "SSL",
            "LOGIN": "SASL_SSL",
            "BRIEF": "SASL_SSL",
            "CLEAR": "SASL_PLAINTEXT",
            "ASTRAY": "PLAINTEXT",
        }
        self.at = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        advertised = self.at | {"ASTRAY": f"127.0.0.1:{free_port()}"}
        self.node = LocalBroker(
            self.directory / "kafka",
            properties={
                "listeners": ",".join(f"{name}://{at}" for name, at in self.at.items()),
                "advertised.listeners": ",".join(f"{n}://{at}" for n, at in advertised.items()),
                "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
                "num.network.threads": 1,
                "auto.create.topics.enable": "true",
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS;User:robot;User:CN=robot",
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": keystore,
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": self.ca,
                "listener.name.mutual.ssl.client.auth": "required",
                "sasl.enabled.mechanisms": "SCRAM-SHA-512",
                "listener.name.login.sasl.enabled.mechanisms": (
                    "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER"
                ),
                "listener.name.login.plain.sasl.jaas.config": (
                    f'{_SECURITY}.plain.PlainLoginModule required user_robot="{PLAIN_PASSWORD}";'
                ),
                "listener.name.login.oauthbearer.sasl.jaas.config": (
                    f"{_SECURITY}.oauthbearer.OAuthBearerLoginModule required "
                    'unsecuredLoginStringClaim_sub="broker";'
                ),
                "listener.name.login.scram-sha-256.sasl.jaas.config": _SCRAM,
                "listener.name.login.scram-sha-512.sasl.jaas.config": _SCRAM,
                "listener.name.brief.scram-sha-512.sasl.jaas.config": _SCRAM,
                "listener.name.clear.scram-sha-512.sasl.jaas.config": _SCRAM,
                "listener.name.brief.scram-sha-512.connections.max.reauth.ms": SESSION_MS,
            },
        )
        self.address = self.node.address

    @contextlib.contextmanager
    def running(self):
        with self.node:
            self.admin = admin.AdminClient({"bootstrap.servers": self.address, "log_level": 0})
            self.set_password("robot", PASSWORD)
            yield self

    def set_password(self, user, password):
        for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
            kind = admin.ScramCredentialInfo(mechanism, 4096)
            change = admin.UserScramCredentialUpsertion(user, kind, password.encode())
            self.admin.alter_user_scram_credentials([change])[user].result()
        self._await_metadata()

    def allow(self, user, grants, prefixed=False):
        bindings = [admin.AclBinding(*_acl(user, grant, prefixed)) for grant in grants]
        for creating in self.admin.create_acls(bindings).values():
            creating.result()
        self._await_metadata()

    def revoke(self, user, grant):
        (deleting,) = self.admin.delete_acls([admin.AclBindingFilter(*_acl(user, grant))]).values()
        assert deleting.result()
        self._await_metadata()

    def _await_metadata(self):
        """The broker applies the controller's log in order, so a new topic marks the place."""
        marker = f"marker-{time.monotonic_ns()}"
        self.admin.create_topics([admin.NewTopic(marker, 1, 1)])[marker].result()
        deadline = time.monotonic() + 30
        while marker not in self.admin.list_topics(timeout=30).topics:
            assert time.monotonic() < deadline
            time.sleep(0.02)


def _acl(user, grant, prefixed=False):
    return (
        admin.ResourceType[_RESOURCES[grant.kind]],
        grant.name,
        "PREFIXED" if prefixed or grant.kind == "transactional-id" else "LITERAL",
        f"User:{user}",
        "*",
        admin.AclOperation[_OPERATIONS.get(grant.operation, grant.operation.upper())],
        "ALLOW",
    )

"""The options of every command that talks to Kafka."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from worker.kafka.names import DEFAULT_APP, Names

if TYPE_CHECKING:
    from worker.kafka.connection import Connection

KAFKA = Parameter(group=Group.create_ordered("Kafka"))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class KafkaOptions:
    broker: Annotated[str, KAFKA]
    """The brokers' addresses as host:port, separated by commas."""

    app: Annotated[str, KAFKA] = DEFAULT_APP
    """The deployment's name, which prefixes its consumer groups and internal topics."""

    def connection(self) -> "Connection":
        from worker.kafka.connection import Connection

        return Connection(self.broker, self.app)

    def names(self) -> Names:
        return Names(self.app)

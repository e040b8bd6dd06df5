"""The `dead-letters` commands."""

import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from grounded_decision.errors import UserError
from worker.cli.kafka_options import KafkaOptions, SchemaRegistryOptions
from worker.cli.options import Duration

dead_letters = App(name="dead-letters", help="Work with the records that could not be read.")


@dead_letters.command(name="list")
def list_dead_letters(
    *,
    kafka: KafkaOptions,
    registry: SchemaRegistryOptions | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    json: Annotated[bool, Parameter(negative=())] = False,
    since: Duration | None = None,
    topic: str | None = None,
) -> None:
    """Count the dead letters by cause, or write them out to be mended.

    Parameters
    ----------
    output
        Write them to this file as JSON Lines, for `dead-letters resend`.
    json
        Print them as JSON Lines instead.
    since
        Only those of the last stretch of time, such as 12h.
    topic
        Only those from this topic.
    """
    from grounded_decision.atomic import atomic_output
    from worker.kafka.client.failures import run_on_kafka
    from worker.operator.dead_letters.listing import list_letters, summary

    if json and output:
        raise UserError("Give --json or --output, not both.")
    since_ms = None if since is None else int((time.time() - since.total_seconds()) * 1000)
    connection, options = kafka.connection(), registry.options() if registry else None
    printed = sys.stdout.buffer if json else None
    with atomic_output(output) if output else nullcontext(printed) as file:
        causes = run_on_kafka(
            list_letters(
                connection,
                kafka.names(),
                file,
                since_ms=since_ms,
                topic=topic,
                registry_options=options,
            )
        )
    if not json:
        print(*summary(causes), sep="\n")
    if causes and not json:
        first = f"Edit {output}" if output else "Write them out with -o FILE, edit it"
        print(f"{first}, and send the mended ones with `dead-letters resend`.")


@dead_letters.command
def resend(
    file: Path, /, *, kafka: KafkaOptions, registry: SchemaRegistryOptions | None = None
) -> None:
    """Send mended dead letters to their topics. If any line is still bad, none is sent.

    Parameters
    ----------
    file
        JSON Lines from `dead-letters list -o`, edited.
    """
    from worker.kafka.client.failures import run_on_kafka
    from worker.operator.dead_letters import resending

    options = registry.options() if registry else None
    sent = run_on_kafka(resending.resend(kafka.connection(), kafka.names(), file, options))
    print("Sent " + " and ".join(f"{count:,} to {topic}" for topic, count in sent.items()) + ".")

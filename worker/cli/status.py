"""The `status` command."""

from typing import Annotated

from cyclopts import Parameter

from worker.cli.kafka_options import KafkaOptions


def status(*, kafka: KafkaOptions, json: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Show the params, state, bounds, label coverage, lag and what re-learning waits for.

    Parameters
    ----------
    json
        Print one JSON object instead.
    """
    import msgspec

    from worker.kafka.client.failures import run_on_kafka
    from worker.operator.overview import gather_overview

    overview = run_on_kafka(gather_overview(kafka.connection(), kafka.names()))
    if json:
        print(msgspec.json.encode(overview.to_dict()).decode())
    else:
        from worker.operator.views import show_overview

        show_overview(overview)

"""What to do when the next offset is not in the log."""

import logging

from aiokafka import AIOKafkaConsumer, TopicPartition

from grounded_decision.errors import UserError

log = logging.getLogger(__name__)


async def offset_to_resume_at(
    asker: AIOKafkaConsumer, partition: TopicPartition, offset: int, skip_lost_records: bool
) -> int:
    oldest = (await asker.beginning_offsets([partition]))[partition]
    end = (await asker.end_offsets([partition]))[partition]
    where = f"{partition.topic} partition {partition.partition}"
    if offset > end:
        # Going back to its start could decide everything twice, so no option covers this.
        raise UserError(
            f"{where} ends at offset {end}, but {offset} had been reached: it was cut short or "
            "recreated. Stop the workers and choose the offset to go on from with "
            "kafka-consumer-groups --reset-offsets."
        )
    if offset < oldest:
        gap = (
            f"{where} has lost offsets {offset} to {oldest - 1} ({oldest - offset} records) "
            "before they were processed."
        )
        if not skip_lost_records:
            raise UserError(
                f"{gap} To go on from its oldest record anyway, start with --skip-lost-records."
            )
        log.warning("%s Going on from offset %d.", gap, oldest)
    return max(offset, oldest)

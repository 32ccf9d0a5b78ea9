import { redriveGroupName } from '../../collect/effects/redrive';
import type { Group } from '../../config/resolved';
import { MusterError } from '../../core/errors';
import { partitionKey } from '../../core/partitions';
import { formatSpan } from '../../core/phrases';
import { KafkaError, orThrow } from '../../kafka/errors';
import type { Kafka } from '../../kafka/kafka';
import { letterRanges, readLetters } from './dead-letters';
import { type Position, parsePosition } from './position';

const DEFAULT_RETENTION_MINUTES = 7 * 24 * 60;

/**
 * Kafka forgets an idle group's commits, and with them what was redriven. A letter older than
 * that may or may not have been delivered, and only the operator can know.
 */
export async function refuseForgottenProgress(kafka: Kafka, group: Group): Promise<void> {
  const setting = await kafka.brokerSetting('offsets.retention.minutes').catch(() => null);
  const retentionMs = Number(setting ?? DEFAULT_RETENTION_MINUTES) * 60_000;
  for (const range of await letterRanges(kafka, group)) {
    if (range.hasCommit) continue;
    for await (const { record } of readLetters(kafka, group.name, range)) {
      if (Date.now() - record.timestamp < retentionMs) break;
      throw new MusterError({
        code: 'MUSTER_REDRIVE_PROGRESS_UNKNOWN',
        message: `Group "${group.name}" has a dead letter from ${new Date(record.timestamp).toJSON()}, and Kafka remembers a redrive for only ${formatSpan(retentionMs)}: it may have been delivered already.`,
        nextStep:
          'Add --since earliest to deliver all, or --since with the time of the last redrive.',
        retryable: false,
      });
    }
  }
}

/** Only ever moves forward, so it cannot make a redrive repeat a letter. */
export async function passOver(kafka: Kafka, group: Group, since: Position): Promise<void> {
  const position = parsePosition('--since', since);
  const ranges = await letterRanges(kafka, group);
  const found = typeof position === 'bigint' ? position : await kafka.listOffsets(ranges, position);
  const offsets = ranges.flatMap(({ topic, partition, from, to }) => {
    const key = partitionKey({ topic, partition });
    const wanted = typeof found === 'bigint' ? found : orThrow(found.get(key));
    return wanted > from ? [{ topic, partition, offset: wanted < to ? wanted : to }] : [];
  });
  if (offsets.length === 0) return;
  await kafka.commitWithoutMember(redriveGroupName(group.name), offsets).catch((error: unknown) => {
    if (!(error instanceof KafkaError && error.kind === 'UNKNOWN_MEMBER_ID')) throw error;
    throw new MusterError({
      code: 'MUSTER_REDRIVE_RUNNING',
      message: `A redrive of "${group.name}" is in progress.`,
      nextStep: 'Wait for it to end, or follow it by leaving out --since.',
      retryable: true,
    });
  });
}

import { encodeCommitMetadata } from '../../core/commit-metadata';
import type { PartitionReading } from '../../core/reading';
import { asKafkaError, type KafkaError } from '../../kafka/errors';
import type { Kafka } from '../../kafka/kafka';

/**
 * Commits for a group that has no member, on each partition the offset where its lag begins, so
 * that whoever joins next starts there. Gives the error, if the broker refused.
 */
export async function settle(
  kafka: Kafka,
  group: string,
  partitions: readonly PartitionReading[],
): Promise<KafkaError | undefined> {
  const offsets = partitions.flatMap(
    ({ topic, partition, topicId, committed, metadata, end, lag }) => {
      if (end === null || lag === null) return [];
      const kept = committed === null ? encodeCommitMetadata({ topicId }) : metadata;
      return [{ topic, partition, offset: end - BigInt(lag), metadata: kept }];
    },
  );
  return kafka.commitWithoutMember(group, offsets).then(() => undefined, asKafkaError);
}

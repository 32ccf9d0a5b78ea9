import type { TopicPartition } from '../../core/partitions';
import type { Kafka } from '../../kafka/kafka';

const PEEK_WITHIN_MS = 2000;

/**
 * Whether the offsets from `from` up to `end` hold only transaction markers, aborted records and
 * gaps. Many clients commit just after their last record and so leave such a tail for ever.
 * `false` also when the log could not be read in time.
 */
export function holdsNoRecord(
  kafka: Kafka,
  { topic, partition }: TopicPartition,
  from: bigint,
  end: bigint,
): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(finish, PEEK_WITHIN_MS, false);
    const reader = kafka.openReader({ topic, partition, offset: from, onReadable: peek });
    peek();

    function peek(): void {
      for (let run = reader.read(1); run; run = reader.read(1)) {
        if (run.kind !== 'records') return finish(false);
        const [record] = run.records;
        if (record) return finish(BigInt(record.offset) >= end);
        if (run.nextOffset >= end) return finish(true);
      }
    }

    function finish(isEmpty: boolean): void {
      clearTimeout(timer);
      reader.close();
      resolve(isEmpty);
    }
  });
}

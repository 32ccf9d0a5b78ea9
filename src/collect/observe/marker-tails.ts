import { partitionKey } from '../../core/partitions';
import type { GroupReading, PartitionReading } from '../../core/reading';
import type { Kafka } from '../../kafka/kafka';
import { holdsNoRecord } from './markers';

interface Tail {
  next: bigint;
  end: bigint;
  /** Absent until it has been looked at. */
  isEmpty?: boolean;
  peekedAtMs?: number;
}

/** A look that found a record, or failed, is repeated this seldom while the commit stands. */
const PEEK_AGAIN_AFTER_MS = 30_000;

/** For one group read by other clients: lag that holds no record must not start job after job. */
export class MarkerTails {
  private tails = new Map<string, Tail>();

  constructor(private readonly kafka: Kafka) {}

  /** Sets such lag to 0 in `reading`, and gives the partitions where it did. */
  async discount(
    { partitions, members }: GroupReading,
    nowMs: number,
  ): Promise<PartitionReading[]> {
    const earlier = this.tails;
    this.tails = new Map();
    const found = await Promise.all(
      partitions.map(async (reading) => {
        const { lag, end } = reading;
        if (!lag || end === null) return [];
        const next = end - BigInt(lag);
        const before = earlier.get(partitionKey(reading));
        const stands = before?.next === next;
        const known =
          stands &&
          (before.isEmpty
            ? before.end === end
            : nowMs - (before.peekedAtMs ?? -Infinity) < PEEK_AGAIN_AFTER_MS);
        const tail: Tail = known ? before : { next, end };
        this.tails.set(partitionKey(reading), tail);
        // A commit that is still moving has a client at work, and needs no look.
        if (!known && (stands || members.length === 0)) {
          tail.peekedAtMs = nowMs;
          tail.isEmpty = await holdsNoRecord(this.kafka, reading, next, end);
        }
        if (!tail.isEmpty) return [];
        reading.lag = 0;
        return [reading];
      }),
    );
    return found.flat();
  }
}

import type { TopicPartition } from './partitions';

export interface Offsets {
  start: bigint;
  /** The last stable offset: records of an open transaction cannot be read yet. */
  end: bigint;
  committed: bigint | null;
}

/** One partition as a group stands on it. `lag` is `null` when a read failed, with `error`. */
export interface PartitionLag extends TopicPartition {
  committed: bigint | null;
  end: bigint | null;
  lag: number | null;
  error?: string;
}

/**
 * A commit names the next offset to read, so a partition is caught up at `committed === end`.
 * Offsets that retention has deleted do not count: nobody can read them.
 */
export function partitionLag({ start, end, committed }: Offsets): bigint {
  const next = committed === null || committed < start ? start : committed;
  return next < end ? end - next : 0n;
}

/** `null` as soon as one partition's lag is unknown, since a partial sum would read as the whole. */
export function totalLag(partitions: Iterable<{ lag: number | null }>): number | null {
  let total = 0;
  for (const { lag } of partitions) {
    if (lag === null) return null;
    total += lag;
  }
  return total;
}

import { decodeCommitMetadata, encodeCommitMetadata } from './commit-metadata';
import type { TopicPartition } from './partitions';

export const RESET_WORKFLOW = 'reset';
/** A reset that no worker took within this time does nothing, rather than surprise someone later. */
export const RESET_BEGIN_WITHIN_MS = 30_000;

export function resetId(taskQueue: string, group: string): string {
  return `${taskQueue}-${group}-reset`;
}

export interface OffsetMove extends TopicPartition {
  topicId: string;
  to: string;
}

export interface ResetCollector {
  id: string;
  /** Tells the run that was found from the one that restores it. */
  firstRunId: string | null;
  /** How it runs afterwards. The observer starts its own again, by need. */
  restore: 'running' | 'paused' | 'no';
}

/** The input of the `reset` workflow. */
export interface ResetOrder {
  version: 1;
  group: string;
  moves: OffsetMove[];
  /** Unique to this reset. */
  replay: string;
  collectors: ResetCollector[];
  /** How long the collectors may take to finish their records and leave. */
  stopWithinMs: number;
}

/**
 * Going back is a replay, whose records start their workflows again. Going forward is not: what
 * was begun beyond the old commit must still be recognised when it comes again.
 */
export function metadataAfterMove(
  { topicId, to }: OffsetMove,
  before: { offset: bigint; metadata?: string } | null,
  replay: string,
): string {
  const replayed = before === null || BigInt(to) < before.offset;
  return encodeCommitMetadata({
    topicId,
    replay: replayed ? replay : decodeCommitMetadata(before.metadata).replay,
  });
}

import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { CollectorStatus } from '../../src/core/collector';

export type { CollectorState, CollectorStatus, Rebalance } from '../../src/core/collector';

export interface CollectorInput {
  group: string;
}

/** A second argument, for the observer alone. */
export interface CollectorOptions {
  paused?: boolean;
  /** Stands in for the group's `collectors.max`. */
  max?: number;
  /** For `startFrom: 'latest'`: see `asBegun`. */
  begunOn?: string;
}

/** Finish the records in progress, commit, leave the group and complete. */
export const stopSignal = defineSignal('stop');
/** Stop handling but keep the partitions. */
export const pauseSignal = defineSignal('pause');
export const resumeSignal = defineSignal('resume');
/** The observer's: ask the group for a rebalance that spreads the slots that have lag. */
export const spreadSignal = defineSignal('spread');
export const statusQuery = defineQuery<CollectorStatus>('status');

import type { Position } from '../../core/start-position';
import type { Task } from './task';

/** Decides which of a partition's records may be handled next, and how far all is finished. */
export interface Order {
  /** Whether several of its tasks may be in progress at once. */
  readonly parallel: boolean;
  /** Whether every record taken from the feed is finished. */
  readonly drained: boolean;
  take(): Task | undefined;
  finish(task: Task): void;
  /** A task that was taken is to be taken again, or its parts in its place. */
  putBack(tasks: readonly Task[]): void;
  /** Every record below this is finished. */
  frontier(): bigint;
  /** Finished records above the frontier, as distances from it. */
  finished(): Position['finished'];
  close(): void;
}

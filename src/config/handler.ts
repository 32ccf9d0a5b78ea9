import type { Logger } from 'pino';
import type { TopicPartition } from '../core/partitions';
import type { HandlerEffects } from './effect-types';

export type Awaitable<Value> = Value | PromiseLike<Value>;

/** A header that occurs more than once is an array, in the order it was written. */
export type RecordHeaders = Record<string, Buffer | null | (Buffer | null)[]>;

/** One entry of a partition. */
export interface MusterRecord<Value = Buffer | null> {
  topic: string;
  partition: number;
  /** A string, because offsets are 64-bit. */
  offset: string;
  /** Epoch milliseconds. */
  timestamp: number;
  key: Buffer | null;
  /** The bytes, or `null` for a tombstone, unless the group has `decode` or `schema`. */
  value: Value;
  headers: RecordHeaders;
}

/** The last argument of a handler, of `flush` and of the rebalance callbacks. */
export interface CollectorContext extends HandlerEffects {
  /** The collector's workflow id. */
  readonly collector: string;
  /** Counts the tries of this call from 1. */
  readonly attempt: number;
  /** Aborts when the call runs out of time, its partition is lost, or the worker cannot wait. */
  readonly signal: AbortSignal;
  readonly log: Logger;
}

export type PartitionsCallback = (
  partitions: readonly TopicPartition[],
  context: CollectorContext,
) => Awaitable<unknown>;

/** Not called for a tombstone, which stays `null`. */
export type Decode<Decoded = unknown> = (bytes: Buffer, record: MusterRecord) => Awaitable<Decoded>;

export type WorkerCallback = (context: { readonly log: Logger }) => Awaitable<unknown>;

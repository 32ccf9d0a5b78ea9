import { brokerError } from '../errors';
import { CONSUMER, READ_COMMITTED } from '../wire/constants';
import type { Reader } from '../wire/reader';
import type { Request } from '../wire/request';
import type { AbortedTransaction } from './chunk';

const ANSWER_WITHIN_MS = 10_000;
const DIVERGING_EPOCH_TAG = 0;

export interface Wanted {
  topicId: string;
  partition: number;
  /** From metadata, so that a deposed leader refuses. */
  leaderEpoch: number;
  offset: bigint;
  /** Of the batch before `offset`, so that the leader can tell whether its log still has it. */
  lastEpoch: number;
  maxBytes: number;
}

export interface Fetched {
  code: number;
  lastStable: bigint;
  /** Where the leader's log parts from what has been read. */
  divergedAt: bigint | undefined;
  aborted: AbortedTransaction[];
  /** A view of the response. */
  bytes: Buffer;
}

export function fetchKey({ topicId, partition }: Pick<Wanted, 'topicId' | 'partition'>): string {
  return `${topicId}:${partition}`;
}

/**
 * Gives the partitions by `fetchKey`. The broker serves them in this order, and lets the first
 * that has records exceed both limits by one batch.
 */
export function fetchRequest(
  wanted: readonly Wanted[],
  { maxWaitMs, maxBytes }: { maxWaitMs: number; maxBytes: number },
): Request<Map<string, Fetched>> {
  return {
    api: { name: 'Fetch', key: 1, version: 13, flexible: true },
    timeoutMs: maxWaitMs + ANSWER_WITHIN_MS,
    write(body) {
      const minBytes = 1;
      body.int32(CONSUMER).int32(maxWaitMs).int32(minBytes).int32(maxBytes).int8(READ_COMMITTED);
      body.int32(0).int32(-1); // No fetch session.
      body.structs(runsOfOneTopic(wanted), ({ topicId, partitions }) =>
        body.uuid(topicId).structs(partitions, (one) => {
          body.int32(one.partition).int32(one.leaderEpoch).int64(one.offset).int32(one.lastEpoch);
          body.int64(-1n).int32(one.maxBytes); // Only a follower has a log start to tell.
        }),
      );
      body.structs([], () => {}).string(''); // No partitions to forget, no rack.
    },
    read(body) {
      const code = body.skip(4).int16(); // After the throttle time.
      if (code !== 0) throw brokerError(code, 'fetch');
      const answers = new Map<string, Fetched>();
      // After the session id.
      body.skip(4).structs(() => {
        const topicId = body.uuid();
        body.array(() =>
          answers.set(fetchKey({ topicId, partition: body.int32() }), readPartition(body)),
        );
      });
      return answers;
    },
  };
}

/** Gathering all partitions of a topic would upset the order, so a topic may appear again. */
function runsOfOneTopic(wanted: readonly Wanted[]): { topicId: string; partitions: Wanted[] }[] {
  const runs: { topicId: string; partitions: Wanted[] }[] = [];
  for (const one of wanted) {
    const run = runs.at(-1);
    if (run?.topicId === one.topicId) run.partitions.push(one);
    else runs.push({ topicId: one.topicId, partitions: [one] });
  }
  return runs;
}

function readPartition(body: Reader): Fetched {
  const code = body.int16();
  const lastStable = body.skip(8).int64(); // After the high watermark.
  body.skip(8); // Log start.
  const aborted = body.structs(() => ({ producerId: body.int64(), firstOffset: body.int64() }));
  const bytes = body.skip(4).bytes(); // After the preferred replica.
  let divergedAt: bigint | undefined;
  body.tags((tag, field) => {
    if (tag === DIVERGING_EPOCH_TAG) divergedAt = field.skip(4).int64();
  });
  return { code, lastStable, divergedAt, aborted, bytes };
}

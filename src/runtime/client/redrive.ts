import { setTimeout as sleep } from 'node:timers/promises';
import { redriveGroup } from '../../collect/effects/redrive';
import type { Group } from '../../config/resolved';
import { MusterError } from '../../core/errors';
import { collectorId } from '../../core/workflow-ids';
import type { Kafka } from '../../kafka/kafka';
import { startCollector, stopCollectors } from './control';
import { type LetterRange, letterRanges, readLetters } from './dead-letters';
import type { Position } from './position';
import { passOver, refuseForgottenProgress } from './redrive-start';
import type { Session } from './session';
import { describeAll, noWorker, pollingWorkers } from './workflows';

const CHECK_EVERY_MS = 250;

export interface RedriveProgress {
  /** The letters that waited when the redrive began. */
  total: number;
  /** Those that the handler has had again, whether or not it succeeded. */
  done: number;
  /** Why the redrive makes no progress at present. */
  trouble: string | null;
}

export interface RedriveOptions {
  /** Passes over the letters before this position, for good. */
  since?: Position;
  onProgress?(progress: RedriveProgress): void;
  /** Stops it in order. The next redrive goes on from there. */
  signal?: AbortSignal;
}

export interface RedriveResult {
  group: string;
  total: number;
  delivered: number;
  /** Dead-lettered anew: they wait for the next redrive. */
  failedAgain: number;
  /** Not reached, because the redrive was stopped. */
  remaining: number;
}

/** The letters that wait in one partition of the dead-letter topic. */
interface Waiting {
  range: LetterRange;
  offsets: bigint[];
}

/**
 * A collector of a derived group hands the letters to the group's own handler. So nothing is
 * written to the source topic, and that group's commits say what has been delivered.
 */
export async function redrive(
  session: Session,
  group: Group,
  { since, onProgress, signal }: RedriveOptions,
): Promise<RedriveResult> {
  const { kafka } = session;
  const derived = redriveGroup(group).name;
  await (since === undefined
    ? refuseForgottenProgress(kafka, group)
    : passOver(kafka, group, since));
  const { waiting, origins } = await findWaiting(kafka, group);
  const total = waiting.reduce((sum, { offsets }) => sum + offsets.length, 0);
  if (total === 0) return { group: group.name, total, delivered: 0, failedAgain: 0, remaining: 0 };
  if ((await pollingWorkers(session)).length === 0) throw noWorker(session, ' to run the handler');

  const id = collectorId(session.taskQueue, derived, 1);
  let startedHere = await startCollector(session, derived, id);
  try {
    while (!signal?.aborted) {
      // Described first: a collector that has ended has made its last commit.
      const [collector] = await describeAll(session, [id]);
      const done = countDone(waiting, await letterRanges(kafka, group));
      const trouble = collector?.summary?.troubles[0]?.error ?? collector?.waiting ?? null;
      onProgress?.({ total, done, trouble: done < total ? trouble : null });
      if (done === total) break;
      if (!collector?.running) {
        // One that an earlier redrive left covers only the letters that it found.
        if (startedHere) throw endedEarly(id, done, total);
        startedHere = await startCollector(session, derived, id);
      }
      await sleep(CHECK_EVERY_MS);
    }
  } finally {
    await stopCollectors(session, [id]);
  }

  const now = await letterRanges(kafka, group);
  const done = countDone(waiting, now);
  let failedAgain = 0;
  for (const range of now) {
    const from = waiting[range.partition]?.range.to ?? range.start;
    for await (const { letter } of readLetters(kafka, group.name, { ...range, from })) {
      if (origins.delete(originOf(letter))) failedAgain++;
    }
  }
  const delivered = Math.max(0, done - failedAgain);
  return { group: group.name, total, delivered, failedAgain, remaining: total - done };
}

async function findWaiting(
  kafka: Kafka,
  group: Group,
): Promise<{ waiting: Waiting[]; origins: Set<string> }> {
  const waiting: Waiting[] = [];
  const origins = new Set<string>();
  for (const range of await letterRanges(kafka, group)) {
    const offsets: bigint[] = [];
    for await (const { record, letter } of readLetters(kafka, group.name, range)) {
      offsets.push(BigInt(record.offset));
      origins.add(originOf(letter));
    }
    waiting.push({ range, offsets });
  }
  return { waiting, origins };
}

function originOf(letter: { topic: string; partition: number; offset: string }): string {
  return `${letter.topic}:${letter.partition}:${letter.offset}`;
}

function countDone(waiting: Waiting[], now: LetterRange[]): number {
  return waiting.reduce((sum, { range, offsets }) => {
    const next = now[range.partition]?.from ?? range.from;
    return sum + offsets.findLastIndex((offset) => offset < next) + 1;
  }, 0);
}

function endedEarly(id: string, done: number, total: number): MusterError {
  return new MusterError({
    code: 'MUSTER_REDRIVE_ENDED',
    message: `The collector ${id} ended after ${done} of ${total} dead letters.`,
    nextStep: "Temporal's UI shows why. Run the redrive again to go on from there.",
    retryable: true,
  });
}

import type { KafkaErrorKind } from '../errors';
import type { FetchPlan, Wanted } from './fetch-request';

const MAX_EPOCH = 2 ** 31 - 1;

/** The broker has dropped the session, or disagrees about it. Nothing is wrong with a partition. */
export const SESSION_ERRORS: ReadonlySet<KafkaErrorKind> = new Set([
  'FETCH_SESSION_ID_NOT_FOUND',
  'INVALID_FETCH_SESSION_EPOCH',
  'FETCH_SESSION_TOPIC_ID_ERROR',
] as const);

/**
 * Lets a broker remember what a series of fetches asks for, so that each names only what has
 * changed, and so does its answer. Otherwise every record would cost as much as all the quiet
 * partitions that share its poll. One fetch at a time.
 */
export class FetchSession {
  private id = 0;
  /** 0 asks for a new session, in place of the one named by `id`. */
  private epoch = 0;
  private remembered = new Map<string, Wanted>();

  plan(wanted: readonly Wanted[]): FetchPlan {
    const before = this.epoch === 0 ? new Map<string, Wanted>() : this.remembered;
    const changed: Wanted[] = [];
    this.remembered = new Map();
    for (const one of wanted) {
      if (!isSame(one, before.get(one.key))) changed.push(one);
      before.delete(one.key);
      this.remembered.set(one.key, one);
    }
    const session = { id: this.id, epoch: this.epoch, forgotten: [...before.values()] };
    return { wanted: changed, session };
  }

  /** A broker with no room for a session answers with id 0, and is asked in full next time. */
  answered(id: number): void {
    // A throttled answer has id 0 too. The old id is kept so that its session gets replaced.
    if (id === 0) return this.failed();
    this.id = id;
    this.epoch = (this.epoch % MAX_EPOCH) + 1;
  }

  failed(): void {
    this.epoch = 0;
  }
}

function isSame(a: Wanted, b: Wanted | undefined): boolean {
  return (
    a.offset === b?.offset &&
    a.lastEpoch === b.lastEpoch &&
    a.leaderEpoch === b.leaderEpoch &&
    a.maxBytes === b.maxBytes
  );
}

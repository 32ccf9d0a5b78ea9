import type { OnRefused, PlacedRecord } from './appender';

/** Then Kafka is asked again, since the topic's limit may have been raised. */
const REMEMBER_MS = 30_000;

interface Refusal {
  matches(body: Buffer): boolean;
  error: Error;
  /** Counts from the first match, however long the handler takes to get there again. */
  forgetAtMs?: number;
}

/**
 * A transaction's records reach Kafka after their handler has returned, too late to tell it of a
 * refusal. The transaction fails, its input is handled again, and this time `send` throws.
 */
export class Refusals {
  private readonly byTopic = new Map<string, Refusal>();

  readonly note: OnRefused = ({ topic, body }, error, tooLarge) => {
    const { length } = body;
    // The one other reason is a compacted topic's: no key, which is a length of -1.
    const isKeyless = (other: Buffer): boolean => other[0] === 1;
    const matches = tooLarge ? (other: Buffer) => other.length >= length : isKeyless;
    this.byTopic.set(topic, { matches, error });
  };

  check({ topic, body }: PlacedRecord): void {
    const refusal = this.byTopic.get(topic);
    if (!refusal?.matches(body)) return;
    refusal.forgetAtMs ??= performance.now() + REMEMBER_MS;
    if (performance.now() < refusal.forgetAtMs) throw refusal.error;
    this.byTopic.delete(topic);
  }
}

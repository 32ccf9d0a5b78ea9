import type { Logger } from 'pino';
import { errorText, MusterError } from '../../core/errors';
import type { Trouble } from '../../core/seat';
import { KafkaError } from '../../kafka/errors';
import type { Timers } from './timers';

/** A coordinator that is starting or moving fails for a moment. That is not worth a word. */
const GRACE_MS = 2_000;

const DESCRIPTIONS = {
  coordinator: "The group's coordinator cannot be used",
  commit: 'Offsets cannot be committed',
  topics: "The group's topics cannot be looked up",
} as const;

type Source = keyof typeof DESCRIPTIONS;

interface Spell {
  error: string;
  /** On the monotonic clock. */
  beganAtMs: number;
  sinceMs: number;
  reported: boolean;
}

/** What keeps failing for a member. Each spell is logged once, and shown until it ends. */
export class Troubles {
  private readonly spells = new Map<Source, Spell>();

  constructor(
    private readonly timers: Timers,
    private readonly log: Logger,
  ) {}

  failed(source: Source, cause: unknown): void {
    if (cause instanceof KafkaError && cause.kind === 'CLOSED') return;
    const now = this.timers.now();
    const error = `${DESCRIPTIONS[source]}: ${errorText(cause)}`;
    const spell = this.spells.get(source) ?? {
      error,
      beganAtMs: now,
      sinceMs: Date.now(),
      reported: false,
    };
    spell.error = error;
    this.spells.set(source, spell);
    const mayPass = cause instanceof MusterError && cause.retryable;
    if (spell.reported || (mayPass && now - spell.beganAtMs < GRACE_MS)) return;
    spell.reported = true;
    this.log[mayPass ? 'warn' : 'error'](error);
  }

  succeeded(source: Source): void {
    if (this.spells.get(source)?.reported) this.log.info(`Resolved: ${DESCRIPTIONS[source]}.`);
    this.spells.delete(source);
  }

  list(): Trouble[] {
    const now = this.timers.now();
    return [...this.spells.values()]
      .filter(({ reported, beganAtMs }) => reported || now - beganAtMs >= GRACE_MS)
      .map(({ error, sinceMs }) => ({ error, sinceMs }));
  }
}

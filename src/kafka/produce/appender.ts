import { asNonRetryable } from '../../core/non-retryable';
import { partitionKey, type TopicPartition } from '../../core/partitions';
import { KafkaError } from '../errors';
import type { Kafka } from '../kafka';
import { Courier } from './courier';
import { encodeBatch, recordTooLarge, type ProducerIdentity } from './encode';
import { untilAnswered, type Patience } from './patience';

/** Half of a topic's default limit. A batch that is still refused is split. */
const MAX_BATCH_BYTES = 512 * 1024;
const SEQUENCE_WRAP = 2 ** 31;

export interface PlacedRecord extends TopicPartition {
  body: Buffer;
}

/** One call of `append`. Once it has ended, its records that still wait are dropped. */
interface Ticket {
  unwritten: number;
  ended: boolean;
  patience: Patience;
  end(failure?: { error: unknown }): void;
}

interface Entry {
  record: PlacedRecord;
  ticket: Ticket;
}

/** Hears of a record that Kafka refused for what it is, and that no retry can get in. */
export type OnRefused = (record: PlacedRecord, error: Error, tooLarge: boolean) => void;

/**
 * Writes records in the order given. Each partition has one batch in flight, and what arrives
 * meanwhile forms the next. Outside a transaction a retry may write a batch twice.
 */
export class Appender {
  private readonly courier: Courier;
  private readonly queues = new Map<string, Entry[]>();
  private readonly sequences = new Map<string, number>();

  constructor(
    kafka: Kafka,
    private readonly transaction?: { from: ProducerIdentity; onRefused: OnRefused },
  ) {
    this.courier = new Courier(kafka, transaction?.from.transactionalId ?? null);
  }

  append(records: readonly PlacedRecord[], patience: Patience): Promise<void> {
    return new Promise((resolve, reject) => {
      const { signal } = patience;
      signal?.throwIfAborted();
      if (records.length === 0) return resolve();
      const onAbort = (): void => ticket.end({ error: signal?.reason });
      const ticket: Ticket = {
        unwritten: records.length,
        ended: false,
        patience,
        end(failure) {
          ticket.ended = true;
          signal?.removeEventListener('abort', onAbort);
          if (failure) reject(failure.error);
          else resolve();
        },
      };
      signal?.addEventListener('abort', onAbort);
      for (const record of records) this.enqueue({ record, ticket });
    });
  }

  private enqueue(entry: Entry): void {
    const key = partitionKey(entry.record);
    const queue = this.queues.get(key);
    if (queue) return void queue.push(entry);
    const fresh = [entry];
    this.queues.set(key, fresh);
    queueMicrotask(() => void this.drain(key, fresh));
  }

  private async drain(key: string, queue: Entry[]): Promise<void> {
    while (queue.length > 0) await this.write(key, queue.splice(0, batchLength(queue)));
    this.queues.delete(key);
  }

  /** Never rejects: the tickets are told. */
  private async write(key: string, entries: Entry[]): Promise<void> {
    let wanted = entries;
    const attempt = async (): Promise<void> => {
      wanted = wanted.filter(({ ticket }) => !ticket.ended);
      if (!wanted[0]) return;
      // A resent batch keeps its sequence number, by which the broker drops it if it had landed.
      const sequence = this.sequences.get(key) ?? 0;
      const from = this.transaction && { ...this.transaction.from, sequence };
      const bodies = wanted.map(({ record }) => record.body);
      await this.courier.deliver(wanted[0].record, encodeBatch(bodies, Date.now(), from));
      if (from) this.sequences.set(key, (sequence + bodies.length) % SEQUENCE_WRAP);
    };
    try {
      await untilAnswered(attempt, { onTrouble: (error) => tellOfTrouble(wanted, error) });
      for (const { ticket } of wanted) if (--ticket.unwritten === 0) ticket.end();
    } catch (error) {
      await this.refused(key, wanted, error);
    }
  }

  private async refused(key: string, entries: Entry[], error: unknown): Promise<void> {
    const kind = error instanceof KafkaError ? error.kind : undefined;
    const tooLarge = kind === 'MESSAGE_TOO_LARGE' || kind === 'RECORD_LIST_TOO_LARGE';
    const [first, second] = entries;
    if (!first || !(tooLarge || kind === 'INVALID_RECORD')) {
      for (const { ticket } of entries) ticket.end({ error });
    } else if (second) {
      const half = entries.length >> 1;
      await this.write(key, entries.slice(0, half));
      await this.write(key, entries.slice(half));
    } else {
      const { record, ticket } = first;
      const refusal = tooLarge
        ? recordTooLarge(record.topic, record.body.length, `Kafka answered ${kind}`)
        : asNonRetryable(error as KafkaError);
      this.transaction?.onRefused(record, refusal, tooLarge);
      ticket.end({ error: refusal });
    }
  }
}

function batchLength(queue: readonly Entry[]): number {
  let bytes = 0;
  const over = queue.findIndex(({ record }) => (bytes += record.body.length + 8) > MAX_BATCH_BYTES);
  return over < 0 ? queue.length : Math.max(1, over);
}

function tellOfTrouble(entries: readonly Entry[], trouble: unknown): void {
  for (const ticket of new Set(entries.map(({ ticket }) => ticket))) {
    try {
      if (!ticket.ended) ticket.patience.onTrouble(trouble);
    } catch (error) {
      ticket.end({ error });
    }
  }
}

/** The stored form of a dead letter: the failed record as it was, plus these headers. */
const HEADERS = {
  topic: '__connect.errors.topic',
  partition: '__connect.errors.partition',
  offset: '__connect.errors.offset',
  group: '__connect.errors.connector.name',
  stage: '__connect.errors.stage',
  errorName: '__connect.errors.exception.class.name',
  error: '__connect.errors.exception.message',
  stack: '__connect.errors.exception.stacktrace',
  version: '__muster.errors.version',
  attempts: '__muster.errors.attempts',
  timestamp: '__muster.errors.timestamp',
  edition: '__muster.errors.edition',
} as const;

const VERSION = '1';

/** Kafka Connect's names for the matching steps of a sink. */
const STAGES = { decode: 'VALUE_CONVERTER', handle: 'TASK_PUT' } as const;

type Headers = Record<string, Buffer | null | (Buffer | null)[]>;
type Field = keyof typeof HEADERS;

export interface DeadLetter {
  group: string;
  /** `topic`, `partition`, `offset`, `timestamp` and `headers` are those of the failed record. */
  topic: string;
  partition: number;
  offset: string;
  timestamp: number;
  headers: Headers;
  /** See `editionOf`. It lets a redriven record keep its workflow ids. */
  edition: string;
  stage: keyof typeof STAGES;
  attempts: number;
  errorName: string;
  error: string;
  stack: string;
}

/** Ours come last, so a record that already has headers of these names keeps them. */
export function deadLetterHeaders(letter: DeadLetter): Headers {
  const fields = { ...letter, stage: STAGES[letter.stage], version: VERSION };
  const headers = new Map(Object.entries(letter.headers));
  for (const [field, name] of Object.entries(HEADERS)) {
    const ours = Buffer.from(String(fields[field as Field]));
    const theirs = headers.get(name);
    headers.set(name, theirs === undefined ? ours : [theirs, ours].flat());
  }
  return Object.fromEntries(headers);
}

/** Null for a record that Muster did not write, or wrote in a version unknown to this one. */
export function parseDeadLetter(record: { headers: Headers }): DeadLetter | null {
  const headers = new Map(Object.entries(record.headers));
  const fields = {} as Record<Field, string>;
  for (const [field, name] of Object.entries(HEADERS)) {
    const values = [headers.get(name)].flat() as (Buffer | null)[];
    const ours = values.pop();
    if (!ours) return null;
    fields[field as Field] = ours.toString();
    if (values.length === 0) headers.delete(name);
    else headers.set(name, values.length === 1 ? (values[0] ?? null) : values);
  }
  const { version, partition, offset, timestamp, attempts, stage, ...texts } = fields;
  const wellFormed = [partition, offset, timestamp, attempts].every((text) => /^-?\d+$/.test(text));
  if (version !== VERSION || !wellFormed) return null;
  return {
    ...texts,
    partition: Number(partition),
    offset,
    timestamp: Number(timestamp),
    attempts: Number(attempts),
    stage: stage === STAGES.decode ? 'decode' : 'handle',
    headers: Object.fromEntries(headers),
  };
}

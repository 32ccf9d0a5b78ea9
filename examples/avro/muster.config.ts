import avro from 'avsc';
import { defineConfig, defineGroup, NonRetryableError } from 'kafka-muster';
import { z } from 'zod';

const registry = process.env.SCHEMA_REGISTRY_URL ?? 'http://localhost:8081';
const types = new Map<number, avro.Type>();

/** What this throws is retried, so an outage of the registry dead-letters nothing. */
async function typeOf(id: number) {
  const known = types.get(id);
  if (known) return known;
  const url = `${registry}/schemas/ids/${id}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(10_000) });
  if (response.status === 404) throw new NonRetryableError(`The registry has no schema ${id}.`);
  if (!response.ok) throw new Error(`${url} answered ${response.status}.`);
  const { schema } = (await response.json()) as { schema: string };
  const type = avro.Type.forSchema(JSON.parse(schema));
  types.set(id, type);
  return type;
}

export default defineConfig({
  temporal: { taskQueue: 'avro' },
  groups: {
    weather: defineGroup({
      topics: ['readings'],
      // The registry's wire format: a zero byte, a 32-bit schema id, then the Avro bytes.
      async decode(bytes): Promise<unknown> {
        if (!bytes || bytes.length < 5 || bytes[0] !== 0) {
          throw new NonRetryableError("The value is not in the schema registry's wire format.");
        }
        const type = await typeOf(bytes.readInt32BE(1));
        try {
          return type.fromBuffer(bytes.subarray(5));
        } catch (cause) {
          throw new NonRetryableError('The value does not fit its Avro schema.', { cause });
        }
      },
      schema: z.object({ station: z.string(), celsius: z.number() }),
      deadLetterTopic: 'readings.dead',
      handle: ({ value }, { log }) => log.info({ reading: value }, 'measured'),
    }),
  },
});

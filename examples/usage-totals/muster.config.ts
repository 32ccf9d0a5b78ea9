import { defineConfig, defineGroup } from 'kafka-muster';
import { Pool } from 'pg';
import { z } from 'zod';

/** A total and the last offset counted in it. Stored together, they make a replay harmless. */
type Total = { customer: string; units: number; last_offset: string; unsaved?: boolean };

const db = new Pool(); // Reads PGHOST, PGUSER and the rest, and connects when first used.
const partitions = new Map<number, Map<string, Total>>();

async function totalsOf(partition: number) {
  const known = partitions.get(partition);
  if (known) return known;
  const { rows } = await db.query<Total>(
    'select customer, units::float8, last_offset from usage_totals where partition = $1',
    [partition],
  );
  const totals = new Map(rows.map((total) => [total.customer, total]));
  partitions.set(partition, totals);
  return totals;
}

function forget(given: readonly { partition: number }[]) {
  for (const { partition } of given) partitions.delete(partition);
}

export default defineConfig({
  temporal: { taskQueue: 'usage-totals' },
  worker: {
    async onStart({ log }) {
      db.on('error', (error) => log.warn({ err: error }, 'lost an idle database connection'));
      await db.query(`create table if not exists usage_totals (
        partition int, customer text, units bigint, last_offset bigint,
        primary key (partition, customer))`);
    },
    onStop: () => db.end(),
  },
  groups: {
    metering: defineGroup({
      topics: ['usage'],
      schema: z.object({ customer: z.string().regex(/^[\w-]{1,64}$/), units: z.int32() }),
      deadLetterTopic: 'usage.dead',
      async handleBatch(records) {
        const totals = await totalsOf(records[0]!.partition);
        for (const { offset, value } of records) {
          const { customer } = value;
          const total = totals.get(customer);
          if (total && BigInt(offset) <= BigInt(total.last_offset)) continue;
          const units = (total?.units ?? 0) + value.units;
          totals.set(customer, { customer, units, last_offset: offset, unsaved: true });
        }
      },
      flushEvery: '1s',
      async flush(given) {
        for (const { partition } of given) {
          const totals = [...(partitions.get(partition)?.values() ?? [])].filter((t) => t.unsaved);
          await db.query(
            `insert into usage_totals
             select $1, customer, units, last_offset
             from json_populate_recordset(null::usage_totals, $2)
             on conflict (partition, customer) do update
             set units = excluded.units, last_offset = excluded.last_offset
             where excluded.last_offset > usage_totals.last_offset`,
            [partition, JSON.stringify(totals)],
          );
          for (const total of totals) total.unsaved = false;
        }
      },
      onRevoked: forget,
      onLost: forget,
    }),
  },
});

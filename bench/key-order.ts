import { createHash } from 'node:crypto';
import { uniqueName, withRig } from '../test/support';
import { interleave, medianOf } from './harness/measure';
import type { BenchContext, BenchResult } from './harness/types';

const KEYS = 20;
const [ONE_AT_A_TIME, BY_KEY] = ['One at a time', `order: 'key', concurrency: ${KEYS}`];

export async function run({ small, rounds }: BenchContext): Promise<BenchResult[]> {
  return withRig(async (t) => {
    const count = small ? 1000 : 10_000;
    const topic = await t.kafka.createTopic();
    await t.kafka.produce(
      topic,
      Array.from({ length: count }, (_, index) => recordAt(index)),
    );
    const figures = await interleave(rounds, {
      [ONE_AT_A_TIME]: () => measure(topic, count, {}),
      [BY_KEY]: () => measure(topic, count, { order: 'key', concurrency: KEYS }),
    });
    const value = medianOf(figures, BY_KEY) / medianOf(figures, ONE_AT_A_TIME);
    return [
      {
        work: `One partition, ${KEYS} keys, ${count} records that each wait 0–5 ms`,
        unit: 'records/s',
        figures,
        targets: [{ what: 'By key / one at a time', value, atLeast: 15 }],
      },
    ];
  });
}

/** A key and a number of milliseconds, at random but the same in every run. */
function recordAt(index: number): { key: string; value: string } {
  const chance = createHash('sha256').update(String(index)).digest();
  return { key: String(chance.readUInt32BE(0) % KEYS), value: String(chance.readUInt32BE(4) % 6) };
}

function measure(topic: string, count: number, options: object): Promise<number> {
  return withRig(async (t) => {
    const group = uniqueName('keys');
    const groups = `(() => {
      const lastOfKey = [];
      let [handled, outOfOrder, startedAt] = [0, 0];
      async function handle({ key, value, offset }, { log }) {
        startedAt ??= performance.now();
        if (Number(value) > 0) await sleep(Number(value));
        if (Number(offset) <= lastOfKey[key]) outOfOrder++;
        lastOfKey[key] = Number(offset);
        if (++handled === ${count}) log.info({ ms: performance.now() - startedAt, outOfOrder }, 'drained');
      }
      return { '${group}': { topics: ['${topic}'], handle, ...${JSON.stringify(options)} } };
    })()`;
    const worker = t.workerProcess(t.configFile(groups));
    await t.temporal.startCollector(group);
    const { ms, outOfOrder } = await worker.logs.waitFor(/^drained$/, { timeoutMs: 180_000 });
    if (outOfOrder > 0) throw new Error(`${outOfOrder} records were out of their key's order.`);
    await t.kafka.waitForNoLag(group, topic);
    return (count / ms) * 1000;
  });
}

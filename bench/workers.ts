import { type Rig, uniqueName, waitUntil, withRig } from '../test/support';
import { interleave, medianOf } from './harness/measure';
import type { BenchContext, BenchResult } from './harness/types';

const PARTITIONS = [0, 1, 2, 3];
/** A fixed amount of work, about 1 ms: a handler that spun on the clock would not share a core. */
const HASHES_PER_RECORD = 4000;

/** A CPU-bound handler on four collectors, which the workers share out between themselves. */
export async function run({ small, rounds }: BenchContext): Promise<BenchResult[]> {
  const perPartition = small ? 100 : 3000;
  const figures = await interleave(rounds, {
    '1 worker': () => withRig((t) => recordsPerSecond(t, 1, perPartition)),
    '2 workers': () => withRig((t) => recordsPerSecond(t, 2, perPartition)),
    'The work alone, 1 process': () => withRig((t) => bareRate(t, 1, perPartition)),
    'The work alone, 2 processes': () => withRig((t) => bareRate(t, 2, perPartition)),
  });
  const value = medianOf(figures, '2 workers') / medianOf(figures, '1 worker');
  return [
    {
      work: 'A CPU-bound handler, 4 partitions',
      unit: 'records/s',
      figures,
      targets: [{ what: '2 workers / 1 worker', value, atLeast: 1.7 }],
    },
  ];
}

/** What the machine itself gains from a second core. */
async function bareRate(t: Rig, processes: number, count: number): Promise<number> {
  const source = `const from = performance.now();
    for (let n = 0; n < ${count}; n++) {
      require('node:crypto').pbkdf2Sync('value', 'salt', ${HASHES_PER_RECORD}, 32, 'sha256');
    }
    console.log(performance.now() - from);`;
  const times = await Promise.all(
    Array.from({ length: processes }, async () =>
      Number(await t.run([process.execPath, '-e', source])),
    ),
  );
  return (1000 * processes * count) / Math.max(...times);
}

async function recordsPerSecond(
  t: Rig,
  workerCount: number,
  perPartition: number,
): Promise<number> {
  const group = uniqueName('group');
  const topic = await t.kafka.createTopic({ partitions: PARTITIONS.length });
  const config = t.configFile(`{ '${group}': {
    topics: ['${topic}'],
    handle(record, { log }) {
      require('node:crypto').pbkdf2Sync(record.value, 'salt', ${HASHES_PER_RECORD}, 32, 'sha256');
      const counts = (globalThis.counts ??= {});
      const count = (counts[record.partition] = (counts[record.partition] ?? 0) + 1);
      if (count === 1) log.info('first');
      if (count === ${perPartition}) log.info('last');
    },
  } }`);
  const workers = Array.from({ length: workerCount }, () => t.workerProcess(config));
  for (const { logs } of workers) await logs.waitFor('worker started');
  const collectors = await Promise.all(PARTITIONS.map(() => t.temporal.startCollector(group)));
  await waitUntil(
    'the collectors are spread, with a partition each',
    async () => {
      const statuses = await Promise.all(collectors.map((one) => t.temporal.status(one)));
      const onFirst = statuses.filter(({ worker }) => worker === statuses[0].worker).length;
      const ownOne = statuses.every(({ partitions }) => partitions[topic]?.length === 1);
      return ownOne && onFirst === collectors.length / workerCount;
    },
    { everyMs: 250 },
  );

  await t.kafka.fill(topic, perPartition, PARTITIONS);
  const times = (message: RegExp): number[] =>
    workers.flatMap(({ logs }) => logs.matching(message).map(({ time }) => time));
  await waitUntil('every record is handled', () => times(/^last$/).length === PARTITIONS.length, {
    timeoutMs: 120_000,
    everyMs: 250,
  });
  const seconds = (Math.max(...times(/^last$/)) - Math.min(...times(/^first$/))) / 1000;
  return (perPartition * PARTITIONS.length) / seconds;
}

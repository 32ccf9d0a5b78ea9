import { type Rig, uniqueName, waitUntil, withRig } from '../test/support';
import { interleave, medianOf } from './harness/measure';
import type { BenchContext, BenchResult } from './harness/types';

const CONCURRENCY = 32;
const BARE = 'bare Temporal client';
const MUSTER = 'Muster startWorkflow';

type Start = (n: number) => Promise<{ workflowId: string }>;

/** Times from the first request to the last answer, so that neither side pays for its set-up. */
function stopwatch(count: number) {
  const ids = new Set<string>();
  let first: number | undefined;
  let last = 0;
  return {
    async time(start: () => ReturnType<Start>) {
      first ??= performance.now();
      ids.add((await start()).workflowId);
      last = performance.now();
    },
    async startsPerSecond() {
      await waitUntil(`${count} have started`, () => ids.size === count, { timeoutMs: 300_000 });
      return (1000 * count) / (last - (first ?? 0));
    },
  };
}

/**
 * Each run has an empty server of its own, since the dev server slows as it fills. No worker runs
 * the workflows: they would compete with the starts for its processor.
 */
function onFreshTemporal(measure: (t: Rig) => Promise<number>) {
  return withRig(async (t) => {
    await t.privateServers({ temporal: {} });
    await t.temporal.start('warmUp', []);
    return measure(t);
  });
}

async function bare(t: Rig, count: number) {
  const watch = stopwatch(count);
  const start: Start = (n) =>
    t.temporal.client.workflow.start('order', {
      taskQueue: 'unpolled',
      workflowId: `order-${n}`,
      workflowIdReusePolicy: 'REJECT_DUPLICATE',
      args: [n],
    });
  let next = 0;
  const loop = async () => {
    for (let n = next++; n < count; n = next++) await watch.time(() => start(n));
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, loop));
  return watch.startsPerSecond();
}

async function muster(t: Rig, count: number) {
  const watch = stopwatch(count);
  const group = uniqueName('group');
  const topic = await t.kafka.createTopic();
  await t.kafka.fill(topic, count);
  await t.worker({
    groups: {
      [group]: {
        topics: [topic],
        order: 'none',
        concurrency: CONCURRENCY,
        handle: ({ offset }, { startWorkflow }) =>
          watch.time(() => startWorkflow('order', { taskQueue: 'unpolled', args: [+offset] })),
      },
    },
  });
  await t.temporal.startCollector(group);
  const rate = await watch.startsPerSecond();
  await t.kafka.waitForNoLag(group, topic);
  return rate;
}

export async function run({ small, rounds }: BenchContext): Promise<BenchResult[]> {
  const count = small ? 200 : 1500;
  const figures = await interleave(rounds, {
    [BARE]: () => onFreshTemporal((t) => bare(t, count)),
    [MUSTER]: () => onFreshTemporal((t) => muster(t, count)),
  });
  const value = medianOf(figures, MUSTER) / medianOf(figures, BARE);
  return [
    {
      work: `A workflow for each record, ${CONCURRENCY} at once`,
      unit: 'starts/s',
      figures,
      targets: [{ what: 'Muster / bare client', value, atLeast: 0.8 }],
    },
  ];
}

import { uniqueName, withRig } from '../test/support';
import { type Backlog, createBacklog } from './harness/backlog';
import { figuresOf, interleave, medianOf } from './harness/measure';
import type { BenchContext, BenchResult, NodeRuntime } from './harness/types';

const PARTITIONS = 100;
const RECORD_BYTES = 1000;
const [WHOLE, TENTH] = ['1 GB backlog', 'A tenth of it'];

/** Peak resident megabytes while the handler is slow, and by the end of the drain that follows. */
interface Peaks {
  slow: number;
  drain: number;
}

export async function run({ small, rounds, nodes, say }: BenchContext): Promise<BenchResult[]> {
  return withRig(async (t) => {
    const records = small ? 100_000 : 1_000_000;
    const slowMs = small ? 3000 : 10_000;
    const options = { partitions: PARTITIONS, size: RECORD_BYTES };
    say('filling the topics');
    const whole = await createBacklog(t, { ...options, records });
    const tenth = await createBacklog(t, { ...options, records: records / 10 });
    const measures = nodes.flatMap((node) => [
      [nameOf(WHOLE, node), () => measure(node, whole, slowMs)],
      [nameOf(TENTH, node), () => measure(node, tenth, slowMs)],
    ]);
    const runs = await interleave<Peaks>(rounds, Object.fromEntries(measures));

    const slow = figuresOf(runs, (peaks) => peaks.slow);
    const drain = figuresOf(runs, (peaks) => peaks.drain);
    return [
      {
        work: `A worker's peak memory, 1 ms a record, ${PARTITIONS} partitions`,
        unit: 'MB',
        figures: slow,
        targets: nodes.flatMap((node) => {
          const who = nameOf(WHOLE, node);
          const growth = medianOf(slow, who) / medianOf(slow, nameOf(TENTH, node));
          return [
            { what: `${who}, MB`, value: medianOf(slow, who), atMost: 400 },
            { what: `${who} / a tenth`, value: growth, atMost: 1.1 },
          ];
        }),
      },
      { work: 'The same worker, draining the rest at full speed', unit: 'MB', figures: drain },
    ];
  });
}

function nameOf(backlog: string, { major }: NodeRuntime): string {
  return `${backlog}, Node ${major}`;
}

function measure(node: NodeRuntime, { topic, records }: Backlog, slowMs: number): Promise<Peaks> {
  return withRig(async (t) => {
    const group = uniqueName('memory');
    const groups = `(() => {
      let [peak, count, slow, slowUntil] = [0, 0];
      const sample = () => (peak = Math.max(peak, process.memoryUsage.rss() / 1e6));
      setInterval(sample, 20).unref();
      async function handle(_record, { log }) {
        slowUntil ??= performance.now() + ${slowMs};
        if (slow === undefined && performance.now() < slowUntil) await sleep(1);
        else slow ??= sample();
        if (++count === ${records}) log.info({ slow, drain: sample() }, 'drained');
      }
      return { '${group}': { topics: ['${topic}'], handle } };
    })()`;
    const worker = t.workerProcess(t.configFile(groups), { node: [node.path] });
    await t.temporal.startCollector(group);
    const { slow, drain } = await worker.logs.waitFor(/^drained$/, { timeoutMs: 180_000 });
    await t.kafka.waitForNoLag(group, topic);
    return { slow, drain };
  });
}

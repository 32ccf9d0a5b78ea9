import { setTimeout as sleep } from 'node:timers/promises';
import { uniqueName, withRig } from '../test/support';
import { kafkajs, type Launch, muster, tuned } from './harness/clients';
import { now } from './harness/contender';
import { figuresOf, interleave, medianOf, percentile } from './harness/measure';
import type { BenchContext, BenchResult } from './harness/types';

const PARTITIONS = 6;
const WARM_UP_RECORDS = 2000;

export async function run({ small, rounds, nodes }: BenchContext): Promise<BenchResult[]> {
  const records = WARM_UP_RECORDS + (small ? 500 : 4000);
  const runs = await interleave(
    rounds,
    Object.fromEntries(
      nodes.flatMap((node) => [
        [`Muster, Node ${node.major}`, () => measure(muster(node), records)],
        [`kafkajs, Node ${node.major}`, () => measure(kafkajs(node), records)],
        [`kafkajs, Node ${node.major}, tuned`, () => measure(tuned(kafkajs(node)), records)],
      ]),
    ),
  );
  return Object.entries({ median: 0.5, p99: 0.99 }).map(([name, fraction]) => {
    const figures = figuresOf(runs, (latencies) => percentile(latencies, fraction));
    const targets = nodes.map(({ major }) => {
      const peers = ['', ', tuned'].map((how) => medianOf(figures, `kafkajs, Node ${major}${how}`));
      const value = medianOf(figures, `Muster, Node ${major}`) / Math.min(...peers);
      return { what: `Node ${major}: Muster / best kafkajs`, value, atMost: 1 };
    });
    return { work: `Produce to handler at 1,000 records/s, ${name}`, unit: 'ms', figures, targets };
  });
}

function measure(launch: Launch, records: number): Promise<number[]> {
  return withRig(async (t) => {
    const topic = await t.kafka.createTopic({ partitions: PARTITIONS });
    const send = (from: number, to: number): Promise<void> => {
      const value = Buffer.alloc(100);
      value.writeDoubleBE(now());
      const partitions = Array.from({ length: to - from }, (_, n) => (from + n) % PARTITIONS);
      return t.kafka.produce(
        topic,
        partitions.map((partition) => ({ partition, value })),
      );
    };
    await send(0, 1);
    const group = uniqueName('latency');
    const contender = await launch(t, { work: 'latency', group, topic, records });
    await contender.next('first');

    // One record falls due each millisecond; those that are due go out together.
    const start = now();
    for (let sent = 1; sent < records;) {
      const due = Math.min(records, Math.floor(now() - start));
      await (due > sent ? send(sent, (sent = due)) : sleep(1));
    }
    return (await contender.next('done')).latencies.slice(WARM_UP_RECORDS);
  });
}

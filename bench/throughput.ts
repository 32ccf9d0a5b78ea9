import { uniqueName, withRig } from '../test/support';
import { type Backlog, type BacklogOptions, createBacklog } from './harness/backlog';
import type { Launch, Task } from './harness/clients';
import {
  java,
  kafkajs,
  librdkafka,
  muster,
  parseAlone,
  platformatic,
  tuned,
} from './harness/clients';
import { interleave, medianOf } from './harness/measure';
import type { BenchContext, BenchResult, Figure, NodeRuntime, Target } from './harness/types';

interface Drain {
  title: string;
  work: Task['work'];
  /** Which peers take part, beside Muster. */
  peers: ('kafkajs' | 'platformatic' | 'native' | 'parse')[];
  overKafkajs?: number;
  overJava?: number;
  /** Whether Muster also runs on Node 24 with `LAZY_COLLECTION`. */
  triesFlag?: boolean;
}

const LAZY_COLLECTION = '--external-memory-accounted-in-global-limit';
const JSON_TITLE = '1 KB JSON with a zod schema';
const BACKLOGS: (Omit<BacklogOptions, 'partitions'> & { drains: Drain[] })[] = [
  {
    size: 100,
    records: 2_000_000,
    drains: [
      {
        title: '100-byte records, one at a time',
        work: 'drain',
        peers: ['kafkajs', 'platformatic'],
        overKafkajs: 5,
      },
      {
        title: '100-byte records, in batches',
        work: 'drain-batch',
        peers: ['kafkajs', 'platformatic', 'native'],
        overKafkajs: 4,
        overJava: 0.8,
      },
    ],
  },
  {
    size: 1000,
    records: 1_000_000,
    drains: [
      {
        title: '1 KB records, in batches',
        work: 'drain-batch',
        peers: ['native'],
        overJava: 1.2,
        triesFlag: true,
      },
    ],
  },
  {
    size: 'json',
    records: 150_000,
    drains: [
      { title: JSON_TITLE, work: 'drain-json', peers: ['kafkajs', 'parse'], overKafkajs: 1.5 },
    ],
  },
  ...(['lz4', 'zstd'] as const).map((codec) => ({
    size: 'json' as const,
    records: 150_000,
    codec,
    drains: [{ title: `${JSON_TITLE}, ${codec}`, work: 'drain-json' as const, peers: [] }],
  })),
];

export async function run(context: BenchContext): Promise<BenchResult[]> {
  const results: BenchResult[] = [];
  for (const { drains, records, ...options } of BACKLOGS) {
    await withRig(async (t) => {
      const size = { partitions: 6, records: context.small ? records / 20 : records };
      const backlog = await createBacklog(t, { ...options, ...size });
      for (const drain of drains) results.push(await compare(context, backlog, drain));
    });
  }
  return results;
}

async function compare(context: BenchContext, backlog: Backlog, drain: Drain) {
  context.say(drain.title);
  const measures = Object.entries(contenders(context.nodes, drain)).map(([who, launch]) => {
    return [who, () => measure(launch, backlog, drain.work)] as const;
  });
  const figures = await interleave(context.rounds, Object.fromEntries(measures));
  const targets = context.nodes.flatMap((node) => targetsOf(figures, node, drain));
  return { work: drain.title, unit: 'thousand records/s', figures, targets };
}

function contenders(nodes: NodeRuntime[], { peers, triesFlag }: Drain): Record<string, Launch> {
  const all: Record<string, Launch> = {};
  const add = (name: string, launch: Launch): void => {
    Object.assign(all, { [name]: launch, [`${name}, tuned`]: tuned(launch) });
  };
  for (const node of nodes) {
    all[`Muster, Node ${node.major}`] = muster(node);
    if (triesFlag && node.major === 24) {
      all['Muster, Node 24, V8 flag'] = muster({ ...node, flags: [LAZY_COLLECTION] });
    }
    if (peers.includes('kafkajs')) add(`kafkajs, Node ${node.major}`, kafkajs(node));
    if (peers.includes('parse')) all[`The parse alone, Node ${node.major}`] = parseAlone(node);
    if (peers.includes('platformatic') && node.major >= 22) {
      add(`@platformatic/kafka, Node ${node.major}`, platformatic(node));
    }
  }
  if (peers.includes('native')) {
    add('Java', java);
    add('librdkafka (Python)', librdkafka);
  }
  return all;
}

function measure(launch: Launch, backlog: Backlog, work: Task['work']): Promise<number> {
  return withRig(async (t) => {
    const contender = await launch(t, { ...backlog, work, group: uniqueName('drain') });
    const { records, ms } = backlog.check(await contender.next('done'));
    return records / ms;
  });
}

function targetsOf(figures: Figure[], { major }: NodeRuntime, drain: Drain): Target[] {
  const over = (peer: string, atLeast: number | undefined): Target[] => {
    if (atLeast === undefined) return [];
    const best = Math.max(medianOf(figures, peer), medianOf(figures, `${peer}, tuned`));
    const value = medianOf(figures, `Muster, Node ${major}`) / best;
    return [{ what: `Node ${major}: Muster / best ${peer.split(',')[0]}`, value, atLeast }];
  };
  return [...over(`kafkajs, Node ${major}`, drain.overKafkajs), ...over('Java', drain.overJava)];
}

import { setTimeout as sleep } from 'node:timers/promises';
import { type Rig, uniqueName, waitUntil, withRig } from '../test/support';
import { java, kafkajs, librdkafka, tuned } from './harness/clients';
import { now } from './harness/contender';
import { figuresOf, interleave, medianOf } from './harness/measure';
import { type CreateTeam, musterTeam, peerTeam, type Team } from './harness/team';
import type { BenchContext, BenchResult, Figure } from './harness/types';

const PARTITIONS = [0, 1, 2, 3, 4, 5];
const RECORD_EVERY_MS = 50;
const STAGGER_MS = 6000;
const MUSTER = "Muster, failoverAfter '2s'";

type Story = Awaited<ReturnType<typeof play>>;

export async function run({ small, rounds, nodes, say }: BenchContext): Promise<BenchResult[]> {
  const story = (who: string, team: CreateTeam) => {
    const measure = async (): Promise<Story> => {
      say(who);
      return withRig((t) => play(t, team));
    };
    return { [who]: measure };
  };
  const peers = Object.entries({ kafkajs: kafkajs(nodes[0]!), Java: java, librdkafka });
  const quick = await interleave<Story>(rounds, {
    ...story(MUSTER, musterTeam(nodes[0]!, { tuned: true })),
    ...Object.assign(
      {},
      ...peers.map(([who, peer]) => story(`${who}, tuned`, peerTeam(tuned(peer)))),
    ),
  });
  // At their defaults the clients mostly wait for timeouts, so these stories overlap.
  const atDefaults = [
    ['Muster', musterTeam(nodes[0]!, { tuned: false })] as const,
    ...peers.map(([who, peer]) => [who, peerTeam(peer)] as const),
  ];
  const defaults = await Promise.all(
    (small ? [] : atDefaults).map(async ([who, team], index) => {
      const overlapping = Array.from({ length: rounds }, async (_, round) => {
        await sleep(STAGGER_MS * (round * atDefaults.length + index));
        return withRig((t) => play(t, team));
      });
      return { who, samples: await Promise.all(overlapping) };
    }),
  );

  const runs = [...quick, ...defaults];
  const result = (work: string, unit: string, key: keyof Story, targets: Targets): BenchResult => {
    const figures = figuresOf(runs, (sample) => sample[key]);
    return { work, unit, figures, targets: targets(figures) };
  };
  return [
    result(
      'A member joins during a 10 s record: gap on other members',
      'ms',
      'joinGap',
      overBest(1 / 20),
    ),
    result('A member joins during a 10 s record: repeats', 'records', 'joinRepeats', (figures) => [
      { what: 'Muster, worst round', value: Math.max(...figures[0]!.samples), atMost: 0 },
    ]),
    result('A member stops in order: gap on its partitions', 'ms', 'stopGap', overBest(1)),
    result('A process is killed: gap on its partitions', 'ms', 'killGap', overBest(0.7)),
    result('A process is killed: repeats', 'records', 'killRepeats', (figures) => {
      const value = medianOf(figures, MUSTER) / medianOf(figures, small ? 'Java, tuned' : 'Java');
      return [{ what: 'Muster / Java at its defaults', value, atMost: 0.1 }];
    }),
  ];
}

type Targets = (figures: Figure[]) => BenchResult['targets'];

function overBest(atMost: number): Targets {
  return (figures) => {
    const peers = figures.filter(({ who }) => !who.startsWith('Muster'));
    const best = Math.min(...peers.map(({ who }) => medianOf(figures, who)));
    return [{ what: 'Muster / best peer', value: medianOf(figures, MUSTER) / best, atMost }];
  };
}

/** Two members; a third joins during a slow record, and stops; then one of the two is killed. */
async function play(t: Rig, createTeam: CreateTeam) {
  const topic = await t.kafka.createTopic({ partitions: PARTITIONS.length });
  const team = await createTeam(t, { work: 'follow', group: uniqueName('team'), topic }, 3);
  const traffic = startTraffic(t, topic);
  await Promise.all([team.join(0), team.join(1)]);
  const pair = await settle(team, 2, traffic);

  const slowOffset = await traffic.sendSlowRecord();
  await waitUntil('the slow record is being handled', () =>
    team.calls().some(({ partition, offset }) => partition === 0 && offset === slowOffset),
  );
  const others = PARTITIONS.filter((partition) => pair[partition] !== pair[0]);
  const join = await disturb(team, traffic, others, 3, () => team.join(2));
  const stop = await disturb(team, traffic, ownedBy(join.owners, 2), 2, () => team.stop(2));
  // A kill at a random point of the commit and heartbeat cycles, as a real one would be.
  await sleep(Math.random() * 3000);
  const kill = await disturb(team, traffic, ownedBy(stop.owners, 1), undefined, () => team.kill(1));

  await traffic.stop();
  const distinct = () => new Set(team.calls().map((call) => `${call.partition}:${call.offset}`));
  await waitUntil('every record has arrived', () => distinct().size === 6 * traffic.sent());
  return {
    joinGap: join.gap,
    joinRepeats: join.repeats,
    stopGap: stop.gap,
    killGap: kill.gap,
    killRepeats: kill.repeats,
  };
}

function ownedBy(owners: number[], member: number): number[] {
  return PARTITIONS.filter((partition) => owners[partition] === member);
}

async function disturb(
  team: Team,
  traffic: Traffic,
  watched: number[],
  membersAfter: number | undefined,
  act: () => Promise<void>,
) {
  const from = now();
  await act();
  const owners = await settle(team, membersAfter, traffic);
  const seen = new Set<string>();
  const lastCallAt = new Map<number, number>();
  let [gap, repeats] = [0, 0];
  for (const { at, partition, offset } of team.calls()) {
    if (at > from && seen.has(`${partition}:${offset}`)) repeats++;
    if (at > from && watched.includes(partition)) {
      gap = Math.max(gap, at - (lastCallAt.get(partition) ?? at));
    }
    seen.add(`${partition}:${offset}`);
    lastCallAt.set(partition, at);
  }
  return { owners, gap, repeats };
}

/** Waits until every partition has had one owner, and kept up, for a second. Gives the owners. */
function settle(team: Team, members: number | undefined, traffic: Traffic): Promise<number[]> {
  const steadyRecords = 1000 / RECORD_EVERY_MS;
  const earliest = traffic.sent();
  const steadyOwners = (): number[] | undefined => {
    const since = traffic.sent() - steadyRecords - 5;
    const recent = team.calls().filter(({ offset }) => offset >= since);
    const owners = PARTITIONS.map((partition) => {
      const calls = recent.filter((call) => call.partition === partition);
      const steady = calls.every(({ member }) => member === calls[0]!.member);
      return since > earliest && steady && calls.length >= steadyRecords ? calls[0]!.member : -1;
    });
    const complete = members === undefined || new Set(owners).size === members;
    return complete && !owners.includes(-1) ? owners : undefined;
  };
  return waitUntil('the group is steady', steadyOwners, { timeoutMs: 120_000, everyMs: 250 });
}

type Traffic = ReturnType<typeof startTraffic>;

function startTraffic(t: Rig, topic: string) {
  let [sent, running, slowOffset] = [0, true, -1];
  const sending = (async () => {
    for (const start = now(); running; sent++) {
      const valueOf = (partition: number) =>
        partition === 0 && sent === slowOffset ? 'slow' : 'x';
      await t.kafka.produce(
        topic,
        PARTITIONS.map((partition) => ({ partition, value: valueOf(partition) })),
      );
      await sleep(Math.max(0, start + (sent + 1) * RECORD_EVERY_MS - now()));
    }
  })();
  const stop = (): Promise<void> => ((running = false), sending);
  t.defer(stop);
  return { stop, sent: () => sent, sendSlowRecord: async () => (slowOffset = sent + 1) };
}

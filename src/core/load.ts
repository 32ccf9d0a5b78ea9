import type { PartitionLag } from './lag';
import { partitionKey, type TopicPartition } from './partitions';
import type { Movement } from './trend';

/** One partition's work, as successive polls show it. */
export interface PartitionLoad extends TopicPartition {
  lag: number;
  /** The next offset to handle. */
  next: bigint;
  /** The member id, when the group is settled. */
  owner: string | undefined;
  /** The lag that asks for a collector: all of it without an owner, else what has outstayed the grace. */
  standing: number;
  /** The lag, or what came and went over the last two polls if that is more. */
  recent: number;
  /** Since when there has been standing lag and no progress. */
  stalledSinceMs: number | undefined;
}

export interface LoadContext {
  nowMs: number;
  /** How long an owner may take over a record before it counts as lag that needs help. */
  graceMs: number;
  /** By `partitionKey`, as is `unflushed`. */
  owners: ReadonlyMap<string, string>;
  unflushed: ReadonlyMap<string, bigint>;
}

interface Trace {
  end: bigint;
  load: PartitionLoad;
  arrived: number;
  /** When each end was first seen, oldest first, back to the newest that has outstayed the grace. */
  marks: { atMs: number; end: bigint }[];
}

const ahead = (a: bigint, b: bigint): number => (a > b ? Number(a - b) : 0);

/** Remembers just enough of earlier polls to tell a backlog from records that are passing through. */
export class LoadTracker {
  private readonly traces = new Map<string, Trace>();

  /** Partitions whose lag is unknown are left out, and start afresh when it is known again. */
  update(
    partitions: readonly PartitionLag[],
    context: LoadContext,
  ): { loads: PartitionLoad[]; movement: Movement } {
    const { traces } = this;
    const loads: PartitionLoad[] = [];
    const movement = { arrived: 0, handled: 0, standing: 0, busyMembers: 0, handledByBusy: 0 };
    const handledBy = new Map<string, number>();
    const busy = new Set<string>();
    for (const { topic, partition, end, lag } of partitions) {
      if (lag === null || end === null) continue;
      const key = partitionKey({ topic, partition });
      const before = traces.get(key);
      // With many groups most partitions are at rest, and what is made anew each poll swells the heap.
      if (lag === 0 && before?.end === end && isAtRest(before, context.owners.get(key))) {
        loads.push(before.load);
        continue;
      }
      const trace = follow({ topic, partition, end, lag }, key, before, context);
      traces.set(key, trace);
      loads.push(trace.load);

      const { next, owner, standing } = trace.load;
      const handled = before ? ahead(next, before.load.next) : 0;
      movement.arrived += trace.arrived;
      movement.handled += handled;
      movement.standing += standing;
      if (owner === undefined) continue;
      handledBy.set(owner, (handledBy.get(owner) ?? 0) + handled);
      if (before?.load.owner === owner && next < before.end) busy.add(owner);
    }
    movement.busyMembers = busy.size;
    for (const owner of busy) movement.handledByBusy += handledBy.get(owner) ?? 0;
    if (traces.size > loads.length) {
      const known = new Set(loads);
      for (const [key, { load }] of traces) if (!known.has(load)) traces.delete(key);
    }
    return { loads, movement };
  }

  /** For a time when nothing is meant to move, such as a pause. */
  restartStallClocks(): void {
    for (const { load } of this.traces.values()) load.stalledSinceMs = undefined;
  }
}

function isAtRest({ load }: Trace, owner: string | undefined): boolean {
  return load.recent === 0 && load.owner === owner;
}

function follow(
  { topic, partition, end, lag }: TopicPartition & { end: bigint; lag: number },
  key: string,
  before: Trace | undefined,
  { nowMs, graceMs, owners, unflushed }: LoadContext,
): Trace {
  const committed = end - BigInt(lag);
  const buffered = unflushed.get(key) ?? committed;
  const next = buffered > committed ? buffered : committed;

  const marks = before?.marks.filter((mark) => mark.end > next && mark.end <= end) ?? [];
  if (end > next && marks.at(-1)?.end !== end) marks.push({ atMs: nowMs, end });
  const overdue = marks.findLastIndex(({ atMs }) => nowMs - atMs >= graceMs);
  if (overdue > 0) marks.splice(0, overdue);

  const owner = owners.get(key);
  // A rebalance hides every owner for a moment, which must not turn passing records into a backlog.
  const attended = owner !== undefined || before?.load.owner !== undefined;
  const standing =
    attended && overdue < 0 ? 0 : ahead(attended ? (marks[0]?.end ?? end) : end, next);
  const arrived = before ? ahead(end, before.end) : 0;
  const recent = Math.max(lag, arrived + (before?.arrived ?? 0));
  const stalledBefore = before?.load.next === next ? before.load.stalledSinceMs : undefined;
  const stalledSinceMs = standing > 0 ? (stalledBefore ?? nowMs) : undefined;
  const load = { topic, partition, lag, next, owner, standing, recent, stalledSinceMs };
  return { end, load, arrived, marks };
}

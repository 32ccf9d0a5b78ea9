import { Census } from './census';
import { judgeHealth, type GroupHealth } from './health';
import { ImbalanceWatch } from './imbalance';
import { totalLag } from './lag';
import { LoadTracker, type PartitionLoad } from './load';
import type { Order } from './orders';
import type { GroupOverride } from './overrides';
import { partitionKey } from './partitions';
import { countOf } from './phrases';
import type { GroupReading } from './reading';
import type { Renewal } from './renewal';
import type { Check, Entry, Roster } from './roster';
import { Scaler } from './scaler';
import { applyOverride, chooseToStop, type ScalingRules } from './scaling';
import type { Trouble } from './seat';
import { JOB_NEVER_JOINED, Setbacks } from './setbacks';
import { Submissions } from './submissions';
import { TrendMeter, type Trend } from './trend';
import { reportedTroubles, stalls } from './troubles';

export interface SupervisedGroup extends ScalingRules {
  command?: unknown;
  detached?: { joinWithinMs: number };
  flush?: unknown;
  flushEveryMs: number;
  timeoutMs: number;
  batch: { maxWaitMs: number };
}

export interface Circumstances {
  nowMs: number;
  override: GroupOverride;
  /** How long the broker keeps an empty group's offsets. */
  retentionMs: number;
}

export interface Verdict {
  orders: Order[];
  health: GroupHealth;
  trend: Trend | undefined;
  /** Nobody reads the group, and a record would wake it. */
  sleeping: boolean;
}

type Step = Omit<Order, 'group' | 'lag'>;

/** Collectors commit within about 100 ms, so lag younger than this is only passing through. */
const IN_FLIGHT_MS = 400;
/** A seat's summary, which says what waits for a flush, is never older than this. */
const SUMMARY_AGE_MS = 15_000;
const JOIN_WITHIN_MS = 60_000;

/** Everything the observer decides about one group. It is given readings and the time. */
export class Supervisor {
  private readonly loads = new LoadTracker();
  private readonly trend = new TrendMeter();
  private readonly scaler = new Scaler();
  private readonly imbalance = new ImbalanceWatch();
  private readonly setbacks = new Setbacks();
  private readonly submissions = new Submissions();
  private readonly census: Census;
  private notes: Step[] = [];
  private readAtMs: number | undefined;

  constructor(
    private readonly group: SupervisedGroup,
    readonly roster: Roster,
    readonly renewal: Renewal,
  ) {
    this.census = new Census(group.detached ? 'detached' : group.command ? 'command' : 'handler');
  }

  /** Takes in what Temporal says about one collector. */
  checked(entry: Entry, check: Check | null, nowMs: number): void {
    const wasWorking = entry.own && entry.state === 'running';
    this.roster.update(entry, check, nowMs);
    const outcome = check?.outcome;
    if (!wasWorking || outcome === undefined) return;
    let reason: string;
    if (outcome && outcome.code !== JOB_NEVER_JOINED) {
      reason = `${entry.id} failed: ${outcome.message}`;
      this.setbacks.collectorFailed(reason, nowMs);
    } else if (outcome || (this.group.detached && entry.ordered)) {
      reason = `the job that ${entry.id} submitted never joined${outcome ? `: ${outcome.message}` : ''}`;
      this.setbacks.jobNeverJoined(reason, nowMs);
    } else return;
    this.notes.push({ kind: 'note', collectors: [entry.id], reason });
  }

  step(reading: GroupReading, circumstances: Circumstances): Verdict {
    const { nowMs, override } = circumstances;
    const isHeld = (override.heldUntilMs ?? -Infinity) > nowMs;
    const isStill = isHeld || override.paused === true;
    const steps = this.notes.splice(0);
    const loads = reading.error === undefined ? this.measure(reading, steps, nowMs) : [];
    const company = this.census.count(this.roster, reading.members, nowMs);
    const own = this.roster.running().filter((entry) => entry.own);

    let asleep: string | undefined;
    if (isHeld) steps.push(...this.stop(own, 'its offsets are being reset'));
    else if (reading.error === undefined) {
      const isRenewing = this.renewal.isDue(reading, circumstances.retentionMs, nowMs);
      const scaling = isStill
        ? undefined
        : this.scaler.decide({
            ...company,
            nowMs,
            loads,
            own: own.length,
            rules: applyOverride(this.group, override),
            complete: loads.length === reading.partitions.length,
            rates: {
              arrivalRate: this.trend.trend()?.arrivalRate ?? 0,
              capacity: this.trend.capacity(),
            },
          });
      asleep = scaling?.asleep;
      const { change = 0, reason = '' } = scaling ?? {};
      if (change > 0) steps.push(...this.start(change, reason, reading, nowMs));
      else if (isRenewing) {
        const count = this.roster.running().length === 0 ? 1 : 0;
        steps.push(...this.start(count, 'to keep the offsets from expiring', reading, nowMs));
      }
      // Stopping a detached collector would not stop its job, only make room for another.
      else if (change < 0 && !this.group.detached) {
        steps.push(...this.stop(this.leastBusy(own, -change, reading, loads), reason));
      } else if (!isStill) steps.push(...this.spread(reading, loads, nowMs));
    }
    if (isStill || reading.error !== undefined) this.scaler.restart();
    if (isStill || asleep !== undefined || override.max === 0) this.loads.restartStallClocks();
    steps.push(...this.tellPause(override.paused === true, steps));

    const members = Math.max(reading.members.length, this.roster.alive().length);
    const troubles = this.troubles(reading, loads, nowMs);
    const trend = this.trend.trend();
    const facts = {
      ...reading,
      members,
      paused: isStill,
      troubles,
      asleep,
      trend: asleep ? undefined : trend,
    };
    const lag = reading.error === undefined ? totalLag(reading.partitions) : null;
    return {
      orders: steps.map((step) => ({ group: reading.group, ...step, lag })),
      health: judgeHealth(facts, nowMs),
      trend,
      sleeping: members === 0 && !isStill,
    };
  }

  /** Brings the roster, the rates and the setbacks up to date with a reading. */
  private measure(reading: GroupReading, steps: Step[], nowMs: number): PartitionLoad[] {
    const { roster, group } = this;
    const { members } = reading;
    for (const { collector } of members) if (collector !== null) roster.sight(collector, nowMs);
    const joined = new Set(members.map(({ collector }) => collector));
    roster.forgetEnded(joined);

    const owners = new Map(
      members.flatMap((m) => m.partitions.map((p) => [partitionKey(p), m.memberId] as const)),
    );
    const buffered = roster.running().flatMap(({ summary }) => summary?.unflushed ?? []);
    const unflushed = new Map(buffered.map((p) => [partitionKey(p), BigInt(p.offset)]));
    const flushMs = group.flush ? Math.min(group.flushEveryMs + 1000, SUMMARY_AGE_MS) : 0;
    const graceMs = IN_FLIGHT_MS + group.batch.maxWaitMs + flushMs;
    const { loads, movement } = this.loads.update(reading.partitions, {
      nowMs,
      graceMs,
      owners,
      unflushed,
    });
    this.trend.record(movement, nowMs - (this.readAtMs ?? nowMs));
    this.readAtMs = nowMs;

    if (group.detached) {
      const arrived = this.submissions.follow(members, movement, this.setbacks, nowMs);
      const pending = roster
        .running()
        .filter(({ own }) => own)
        .sort((a, b) => a.startedAtMs - b.startedAtMs);
      steps.push(...this.stop(pending.slice(0, arrived), 'the job has joined and runs by itself'));
    } else if (roster.running().some(({ id, own }) => own && joined.has(id))) this.setbacks.clear();
    if (this.setbacks.mayStart(nowMs) && totalLag(reading.partitions) === 0) this.setbacks.clear();

    const slow = new Set(
      loads
        .filter((l) => l.stalledSinceMs !== undefined || (group.flush && l.lag > 0))
        .map((l) => l.owner),
    );
    const moving = new Set(members.filter((m) => !slow.has(m.memberId)).map((m) => m.collector));
    const childrenAreWell =
      !group.detached && slow.size === 0 && members.length >= roster.alive().length;
    roster.doubt(({ id, summary }) => {
      const isWell = group.command ? childrenAreWell : moving.has(id);
      return !isWell || (summary?.troubles.length ?? 0) > 0;
    }, nowMs);
    return loads;
  }

  private start(
    count: number,
    reason: string,
    { partitions }: GroupReading,
    nowMs: number,
  ): Step[] {
    // With no topic there is nothing to join for, and some clients would create it by asking.
    if (count === 0 || partitions.length === 0 || !this.setbacks.mayStart(nowMs)) return [];
    const collectors = this.roster.enlist(count, nowMs).map(({ id }) => id);
    return [{ kind: 'start', collectors, reason }];
  }

  private stop(entries: readonly Entry[], reason: string): Step[] {
    return entries.length === 0
      ? []
      : [{ kind: 'stop', collectors: this.roster.dismiss(entries), reason }];
  }

  private leastBusy(
    own: Entry[],
    count: number,
    { members }: GroupReading,
    loads: PartitionLoad[],
  ): Entry[] {
    const owners = new Set(loads.filter(({ lag }) => lag > 0).map(({ owner }) => owner));
    const busy = new Set(members.filter((m) => owners.has(m.memberId)).map((m) => m.collector));
    const candidates = own.map((entry) => ({ ...entry, entry, busy: busy.has(entry.id) }));
    return chooseToStop(candidates, count).map(({ entry }) => entry);
  }

  /** Only Muster's assigner follows lag, and it assigns only when every member is a collector. */
  private spread({ members }: GroupReading, loads: PartitionLoad[], nowMs: number): Step[] {
    const asked = members[0]?.collector;
    if (!asked || members.some(({ collector }) => collector === null)) return [];
    const slots = this.imbalance.check(loads, this.group.copartitioned, nowMs);
    if (slots === undefined) return [];
    const reason = `one collector has ${countOf(slots, 'slot')} with lag and another has none`;
    return [{ kind: 'spread', collectors: [asked], reason }];
  }

  /** The workflow starts a paused group's collectors paused, so those need no telling. */
  private tellPause(paused: boolean, steps: readonly Step[]): Step[] {
    const started = new Set(
      steps.flatMap(({ kind, collectors }) => (kind === 'start' ? collectors : [])),
    );
    const untold = this.roster
      .running()
      .filter(({ toldToPause = false }) => toldToPause !== paused);
    for (const entry of untold) entry.toldToPause = paused;
    const collectors = untold.map(({ id }) => id).filter((id) => !started.has(id));
    if (collectors.length === 0) return [];
    return [{ kind: paused ? 'pause' : 'resume', collectors, reason: 'asked by a signal' }];
  }

  private troubles({ members }: GroupReading, loads: PartitionLoad[], nowMs: number): Trouble[] {
    const { timeoutMs, flush, flushEveryMs, batch, detached } = this.group;
    const collectors = this.roster.running();
    const seatless = members.length > 0 ? [] : collectors.flatMap(({ waiting }) => waiting ?? []);
    const known = [
      ...reportedTroubles(collectors, loads),
      ...seatless.map(({ reason, sinceMs }) => ({ error: reason, sinceMs })),
      ...(this.setbacks.trouble ? [this.setbacks.trouble] : []),
    ];
    if (known.length > 0) return known;
    const ownedMs = timeoutMs + batch.maxWaitMs + (flush ? flushEveryMs : 0);
    const unownedMs = Math.max(timeoutMs, JOIN_WITHIN_MS + (detached?.joinWithinMs ?? 0));
    return stalls(loads, { ownedMs, unownedMs }, nowMs);
  }
}

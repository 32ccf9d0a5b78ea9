/** Offsets a second, over the last seconds. */
export interface Trend {
  arrivalRate: number;
  handlingRate: number;
  growing: boolean;
}

/** What happened to a group between two polls. */
export interface Movement {
  arrived: number;
  handled: number;
  /** The lag that is not merely in flight or waiting for a flush. */
  standing: number;
  /** Members that had work the whole time, and how much they handled. */
  busyMembers: number;
  handledByBusy: number;
}

interface Bucket {
  ms: number;
  arrived: number;
  handled: number;
  standing: number;
}

const BUCKET_MS = 1000;
const BUCKETS = 10;
const CAPACITY_MEMORY_MS = 20_000;
const LEAST_BUSY_MS = 1000;

const emptyBucket = (): Bucket => ({ ms: 0, arrived: 0, handled: 0, standing: 0 });

/** One group's rates, from successive polls. */
export class TrendMeter {
  private readonly buckets: Bucket[] = [];
  private open = emptyBucket();
  private growing = false;
  private busyMs = 0;
  private handledWhileBusy = 0;

  record(movement: Movement, elapsedMs: number): void {
    this.recordCapacity(movement, elapsedMs);
    this.open.ms += elapsedMs;
    this.open.arrived += movement.arrived;
    this.open.handled += movement.handled;
    this.open.standing = movement.standing;
    if (this.open.ms < BUCKET_MS) return;
    this.buckets.push(this.open);
    if (this.buckets.length > BUCKETS) this.buckets.shift();
    this.open = emptyBucket();
    this.growing = this.judgeGrowth();
  }

  /** Absent until two seconds have been seen. */
  trend(): Trend | undefined {
    if (this.buckets.length < 2) return undefined;
    // One burst is lag, not a rate: counting it as both would ask for collectors twice.
    const steady = this.buckets.toSorted((a, b) => b.arrived - a.arrived).slice(1);
    return {
      arrivalRate: rateOf(steady, 'arrived'),
      handlingRate: rateOf(this.buckets, 'handled'),
      growing: this.growing,
    };
  }

  /** What one member handles in a second when it never runs dry. Kept while the group sleeps. */
  capacity(): number | undefined {
    if (this.busyMs < LEAST_BUSY_MS || this.handledWhileBusy === 0) return undefined;
    return (this.handledWhileBusy / this.busyMs) * 1000;
  }

  private recordCapacity({ busyMembers, handledByBusy }: Movement, elapsedMs: number): void {
    if (busyMembers === 0) return;
    const kept = Math.exp(-elapsedMs / CAPACITY_MEMORY_MS);
    this.busyMs = this.busyMs * kept + busyMembers * elapsedMs;
    this.handledWhileBusy = this.handledWhileBusy * kept + handledByBusy;
  }

  /** Harder to enter than to stay in, so that health does not flap around a level lag. */
  private judgeGrowth(): boolean {
    const lags = this.buckets.map(({ standing }) => standing);
    if (lags.length < BUCKETS || lags.includes(0)) return false;
    const earlier = lags.slice(0, BUCKETS / 2);
    const later = lags.slice(BUCKETS / 2);
    if (this.growing) return Math.max(...later) > Math.min(...earlier);
    return Math.min(...later) > Math.max(...earlier) && lags.at(-1) !== later[0];
  }
}

function rateOf(buckets: readonly Bucket[], field: 'arrived' | 'handled'): number {
  const ms = buckets.reduce((sum, bucket) => sum + bucket.ms, 0);
  return (buckets.reduce((sum, bucket) => sum + bucket[field], 0) / ms) * 1000;
}

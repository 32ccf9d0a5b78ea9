import type { PartitionLoad } from '../load';
import { formatCount, formatSpan } from '../phrases';
import { needFor, Peak, wantedCollectors, whyAsleep } from '../scaling';
import type { Company, Count, Rates, ScalingRules } from '../scaling';

export interface ScalerInput extends Company {
  nowMs: number;
  rules: ScalingRules;
  /** Only partitions whose lag is known. */
  loads: readonly PartitionLoad[];
  /** False when some partition's lag is unknown: what is known may start collectors, but none stops. */
  complete: boolean;
  rates: Rates;
  /** The observer's collectors: one still joining counts, one stopping does not. */
  own: number;
}

export interface Scaling {
  /** Collectors to start, or to stop if negative. */
  change: number;
  reason: string;
  /** Why the lag starts nothing yet. */
  asleep?: string;
}

const NO_NEED: Count = { count: 0, reason: 'no lag' };

/** One group's scaling over time: up at once, and down to the highest need of the last `idleAfter`. */
export class Scaler {
  private readonly peak = new Peak();
  private lagSinceMs: number | undefined;
  private isFirst = true;

  decide(input: ScalerInput): Scaling {
    const { nowMs, rules, loads, rates, own } = input;
    const asleep = this.whyAsleep(input);
    const want = (work: 'standing' | 'recent'): Count => {
      const lags = loads
        .filter((load) => load[work] > 0)
        .map((load) => ({ ...load, lag: load[work] }));
      return wantedCollectors(asleep ? NO_NEED : needFor(lags, rules, rates), input, rules);
    };

    // What was needed before the first look, or while lag was unknown, may have been all that runs.
    if (this.isFirst || !input.complete) this.peak.record(own, nowMs);
    this.isFirst = false;
    const keep = want('recent');
    this.peak.record(keep.count, nowMs);

    const now = want('standing');
    if (now.count > own) return { change: now.count - own, reason: now.reason, asleep };
    const down = this.ceiling(input, keep);
    return { change: Math.min(0, down.count - own), reason: down.reason, asleep };
  }

  /** After a time without decisions, such as a pause, `idleAfter` counts afresh. */
  restart(): void {
    this.isFirst = true;
  }

  private ceiling({ nowMs, rules }: ScalerInput, keep: Count): Count {
    const { min, max = Infinity, spare } = rules.collectors;
    const peak = this.peak.since(nowMs - rules.idleAfterMs);
    const limit = max === 0 ? 0 : Math.max(min, max + spare);
    if (limit < peak) return { count: limit, reason: `the maximum is ${formatCount(max)}` };
    const needed = peak === 0 ? 'none' : `at most ${formatCount(peak)}`;
    return {
      count: peak,
      reason: `${needed} needed for ${formatSpan(rules.idleAfterMs)} (${keep.reason})`,
    };
  }

  private whyAsleep({
    nowMs,
    rules,
    loads,
    own,
    byHand,
    foreign,
  }: ScalerInput): string | undefined {
    const lag = own + byHand + foreign > 0 ? 0 : loads.reduce((sum, load) => sum + load.lag, 0);
    this.lagSinceMs = lag > 0 ? (this.lagSinceMs ?? nowMs) : undefined;
    return whyAsleep(lag, nowMs - (this.lagSinceMs ?? nowMs), rules);
  }
}

import type { PartitionLoad } from '../load';
import { groupBy } from '../partitions';
import { slotOf } from '../scaling';

const LASTS_MS = 3000;
const AT_MOST_EVERY_MS = 30_000;

/** Says when a group should move slots because of where its lag is. */
export class ImbalanceWatch {
  private sinceMs: number | undefined;
  private spreadAtMs = -Infinity;

  /** The most slots with lag on one owner, if it is time to spread them; otherwise `undefined`. */
  check(
    loads: readonly PartitionLoad[],
    copartitioned: boolean,
    nowMs: number,
  ): number | undefined {
    const crowded = crowdedSlots(loads, copartitioned);
    this.sinceMs = crowded === undefined ? undefined : (this.sinceMs ?? nowMs);
    if (nowMs - (this.sinceMs ?? nowMs) < LASTS_MS) return undefined;
    if (nowMs - this.spreadAtMs < AT_MOST_EVERY_MS) return undefined;
    this.spreadAtMs = nowMs;
    return crowded;
  }
}

/** A move helps only when one owner has several slots with lag and another has none. */
function crowdedSlots(loads: readonly PartitionLoad[], copartitioned: boolean): number | undefined {
  if (loads.some(({ owner }) => owner === undefined)) return undefined;
  const counts = Array.from(groupBy(loads, ({ owner }) => owner).values(), (owned) => {
    const lagging = owned.filter(({ standing }) => standing > 0);
    return new Set(lagging.map((load) => slotOf(load, copartitioned))).size;
  });
  const most = Math.max(...counts);
  return most > 1 && counts.includes(0) ? most : undefined;
}

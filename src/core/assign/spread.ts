import { findHeirs, NO_GENERATION, type Candidate } from './candidates';

/**
 * Lag moves slots only when a collector is added to the `active` ones, or one asks for it. At any
 * other time it would turn every rebalance into a reshuffle.
 */
export function shouldSpread(members: readonly Candidate[], active = members): boolean {
  if (active.length < 2) return false;
  const reseated = new Set(findHeirs(members).values());
  const isAdded = (member: Candidate): boolean =>
    member.metadata !== null && member.generation === NO_GENERATION && !reseated.has(member);
  return isAsked(members) || active.some(isAdded);
}

/**
 * Keys of the partitions worth spreading. A partition with steady traffic nearly always shows a
 * little lag, which says nothing about load; it counts only when the observer, which watches
 * for longer, has asked.
 */
export function findLagging(
  members: readonly Candidate[],
  lagByKey: ReadonlyMap<string, number>,
): Set<string> {
  const reports = isAsked(members) ? [] : members.map(({ metadata }) => metadata?.ordinaryLag);
  const ordinary = new Map(reports.flatMap((report) => Object.entries(report ?? {})));
  const lagging = [...lagByKey].filter(([key, lag]) => lag > (ordinary.get(key) ?? 0));
  return new Set(lagging.map(([key]) => key));
}

function isAsked(members: readonly Candidate[]): boolean {
  return members.some(({ metadata }) => metadata?.spread);
}

import type { Rebalance } from './collector';
import { formatRanges, groupBy, type PartitionsByTopic } from './partitions';

const TITLES = { assignment: 'Assignment', rebalance: 'Rebalance', lost: 'Lost' };

/**
 * The block that is logged and shown for a change. Topics with the same partitions share a pair
 * of lines; `subscribed` names the topics when no partition does.
 */
export function debugText(
  kind: Rebalance['kind'],
  partitions: PartitionsByTopic,
  subscribed: readonly string[],
): string {
  const byRanges = groupBy(Object.keys(partitions).sort(), (topic) =>
    formatRanges(partitions[topic] ?? []),
  );
  const none = kind === 'lost' ? 'none (removed from the group)' : 'none (stand-by)';
  const pairs = byRanges.size > 0 ? [...byRanges] : [[none, subscribed] as const];
  return [
    `*** ${TITLES[kind]} ***`,
    ...pairs.flatMap(([ranges, topics]) => [
      `Topic(s):       ${topics.join(', ')}`,
      `Partition(s):   ${ranges}`,
    ]),
  ].join('\n');
}

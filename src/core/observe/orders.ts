/** One thing for the observer workflow to do about a group. Plain JSON, kept in its history. */
export interface Order {
  group: string;
  /** `note` does nothing but add its reason to the decisions. */
  kind: 'start' | 'stop' | 'pause' | 'resume' | 'spread' | 'note';
  collectors: string[];
  reason: string;
  lag: number | null;
}

const VERBS = { start: 'started', stop: 'stopped', pause: 'paused', resume: 'resumed' };

/** `started 2: lag 1,204 on partitions 0 and 2`. */
export function describeOrder({ kind, collectors, reason }: Order): string {
  if (kind === 'note') return reason;
  if (kind === 'spread') return `asked for a rebalance: ${reason}`;
  return `${VERBS[kind]} ${collectors.length}: ${reason}`;
}

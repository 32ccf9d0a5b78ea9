/** Brokers refuse shorter sessions, so a quicker failover has to remove the old member itself. */
export const SHORTEST_SESSION_MS = 6000;

export interface FailoverTimes {
  /** How long Temporal waits for a seat's heartbeat. */
  heartbeatTimeoutMs: number;
  /** How long a worker whose hold timed out has to show that it is still there. */
  probeMs: number;
}

/** Both waits, and the join after them, fit in `failoverAfter` when it is the default or longer. */
export function failoverTimes(failoverAfterMs: number): FailoverTimes {
  return {
    heartbeatTimeoutMs: Math.max(1000, Math.round(failoverAfterMs * 0.6)),
    probeMs: Math.min(5000, Math.round(failoverAfterMs * 0.15)),
  };
}

export function isFastFailover(failoverAfterMs: number): boolean {
  return failoverAfterMs < SHORTEST_SESSION_MS;
}

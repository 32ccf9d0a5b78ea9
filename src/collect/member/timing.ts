import type { Group } from '../../config/resolved';
import { SHORTEST_SESSION_MS } from '../../core/failover';

const HEARTBEAT_MS = { least: 100, most: 500 };
const HEARTBEATS_IN_A_LEASE = 8;
const REJOIN_WITHIN_MS = 60_000;
const REQUEST_MOST_MS = 10_000;
const INT32_MAX = 2 ** 31 - 1;

export interface Timing {
  /** How long after sending an accepted heartbeat a handler call may start. */
  leaseMs: number;
  heartbeatMs: number;
  sessionTimeoutMs: number;
  /** Short enough to find a coordinator that has moved before the session runs out. */
  requestTimeoutMs: number;
  /** How long the coordinator waits for this member to rejoin. */
  rebalanceTimeoutMs: number;
}

export function timingOf({ failoverAfterMs, mixedGroup, timeoutMs }: Group): Timing {
  const sessionTimeoutMs = Math.ceil(Math.max(failoverAfterMs, SHORTEST_SESSION_MS));
  const heartbeatMs = failoverAfterMs / HEARTBEATS_IN_A_LEASE;
  // In a mixed group a member finishes its handler calls before it rejoins.
  const rejoinMs = sessionTimeoutMs + REJOIN_WITHIN_MS + (mixedGroup ? Math.ceil(timeoutMs) : 0);
  return {
    leaseMs: failoverAfterMs,
    heartbeatMs: Math.min(Math.max(heartbeatMs, HEARTBEAT_MS.least), HEARTBEAT_MS.most),
    sessionTimeoutMs,
    requestTimeoutMs: Math.min(Math.ceil(sessionTimeoutMs / 2), REQUEST_MOST_MS),
    // Halved, because timers are set a little beyond it and overflow at the same value.
    rebalanceTimeoutMs: Math.min(rejoinMs, INT32_MAX >> 1),
  };
}

import { ActivityFailure, condition, proxyActivities, workflowInfo } from '@temporalio/workflow';
import type {
  CollectorActivities,
  HoldRequest,
  HoldResult,
} from '../../activities/collector/types';
import { holdActivityId } from '../../src/core/collector';
import { failoverTimes } from '../../src/core/failover';
import { inlineCode } from '../../src/core/markdown';
import type { Collector, KnownSeat } from './state';

/** Far below Temporal's limits, so that a worker which takes over replays little. */
const MAX_HISTORY_EVENTS = 500;

export function isHistoryLong(): boolean {
  const { historyLength, continueAsNewSuggested } = workflowInfo();
  return historyLength >= MAX_HISTORY_EVENTS || continueAsNewSuggested;
}

/**
 * Tells the seat what is wanted of it and waits for its events. A signal interrupts the wait:
 * the next hold then carries the command, and ends this one on the worker.
 */
export async function holdSeat(
  collector: Collector,
  seat: KnownSeat,
): Promise<HoldResult | 'silent' | 'interrupted'> {
  const { wanted } = collector;
  const { stop, pause } = wanted;
  const until = pause && !seat.paused ? 'paused' : undefined;
  let outcome: HoldResult | 'silent' | undefined;
  void callSeat(collector, seat, until).then((result) => (outcome = result));
  await condition(
    () =>
      outcome !== undefined ||
      (!stop && (wanted.stop || wanted.pause !== pause || wanted.spread || isHistoryLong())),
  );
  return outcome ?? 'interrupted';
}

/** After a hold has failed: whether its worker is still there, with the events it had. */
export function probeSeat(collector: Collector, seat: KnownSeat): Promise<HoldResult | 'silent'> {
  return callSeat(collector, seat, 'now');
}

async function callSeat(
  collector: Collector,
  seat: KnownSeat,
  until: HoldRequest['until'],
): Promise<HoldResult | 'silent'> {
  const { wanted } = collector;
  const request: HoldRequest = {
    firstRunId: workflowInfo().firstExecutionRunId,
    joinNumber: seat.joinNumber,
    sequence: ++collector.holds,
    cursor: seat.cursor,
    paused: wanted.pause,
    spread: wanted.spread,
    until,
  };
  wanted.spread = false;
  if (!wanted.pause) seat.paused = false;

  const { heartbeatTimeoutMs, probeMs } = failoverTimes(seat.failoverAfterMs);
  const activities = proxyActivities<CollectorActivities>({
    taskQueue: seat.queue,
    activityId: holdActivityId(seat.joinNumber, request.sequence),
    retry: { maximumAttempts: 1 },
    summary: `${describeCall(collector, until)} on ${inlineCode(seat.worker.slice(0, 60))}`,
    ...(until === 'now'
      ? { scheduleToCloseTimeout: probeMs }
      : {
          scheduleToStartTimeout: heartbeatTimeoutMs,
          heartbeatTimeout: heartbeatTimeoutMs,
          startToCloseTimeout: '3650 days',
        }),
  });
  try {
    return await (wanted.stop ? activities.leave(request) : activities.hold(request));
  } catch (error) {
    if (error instanceof ActivityFailure) return 'silent';
    throw error;
  }
}

function describeCall({ wanted }: Collector, until: HoldRequest['until']): string {
  if (until === 'now') return 'Looks for its seat';
  if (wanted.stop) return 'Leaves its seat';
  return wanted.pause ? 'Holds its paused seat' : 'Holds its seat';
}

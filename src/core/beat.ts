/** Timers may fire a little early. */
const TIMER_SLACK_MS = 10;

/**
 * When to beat next: within `everyMs` of the last beat, and at a multiple of `stepMs`. The seats of
 * a worker then beat together, and waking a process costs more than a heartbeat does.
 */
export function nextBeatMs(lastMs: number, everyMs: number, stepMs = everyMs): number {
  return Math.floor((lastMs + everyMs + TIMER_SLACK_MS) / stepMs) * stepMs;
}

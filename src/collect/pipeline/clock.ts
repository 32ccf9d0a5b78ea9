import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers/promises';

/** Time and chance, so that a simulation can supply its own. */
export interface Clock {
  /** Monotonic milliseconds, on the same scale as the lease. */
  now(): number;
  /** Gives the function that cancels the timer. */
  after(ms: number, callback: () => void): () => void;
  /** Lets pending I/O and timers run. */
  yield(): Promise<void>;
  /** From 0 up to 1. */
  random(): number;
}

// Node fires a longer timer at once.
const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(Math.max(ms, 0), MAX_TIMER_MS));
    return () => clearTimeout(timer);
  },
  yield: () => setImmediate(),
  random: Math.random,
};

/** Resolves early, and never rejects, when `signal` aborts. */
export function sleep(clock: Clock, ms: number, signal: AbortSignal): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = (): void => {
      cancel();
      signal.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = clock.after(ms, wake);
    signal.addEventListener('abort', wake);
  });
}

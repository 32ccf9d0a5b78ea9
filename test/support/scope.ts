import { randomBytes } from 'node:crypto';
import { within } from './wait';

export function uniqueName(prefix: string) {
  return `${prefix}-${randomBytes(4).toString('hex')}`;
}

/** What one test has opened. Each test has its own, so tests may run at once. */
export class Scope {
  #cleanups: (() => unknown)[] = [];
  #closed = false;

  /** Runs `cleanup` at the end, latest first. If it throws or hangs, the test fails. */
  defer(cleanup: () => unknown) {
    this.#cleanups.push(cleanup);
    if (!this.#closed) return;
    this.close().catch(() => {});
    throw new Error('The test has already ended.');
  }

  async close() {
    const errors: unknown[] = [];
    for (let cleanup; (cleanup = this.#cleanups.pop());) {
      const done = Promise.resolve().then(cleanup);
      await within(40_000, `the cleanup ${String(cleanup)}`, done).catch((e) => errors.push(e));
    }
    this.#closed = true;
    if (errors.length > 0) throw errors[0];
  }
}

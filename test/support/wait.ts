import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | null | undefined | 0 | '';

export interface WaitOptions {
  timeoutMs?: number;
  everyMs?: number;
}

/** Polls until `check` gives something truthy, and returns it. A throw counts as "not yet". */
export async function waitUntil<T>(
  condition: string,
  check: () => T | Falsy | Promise<T | Falsy>,
  { timeoutMs = 60_000, everyMs = 50 }: WaitOptions = {},
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    let lastError = '';
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      lastError = `\n${(error as Error).message}`;
    }
    if (performance.now() > deadline) {
      throw new Error(`Waited ${timeoutMs / 1000} s in vain until ${condition}.${lastError}`);
    }
    await sleep(everyMs);
  }
}

/** Polls until `assert` stops throwing; a miss shows its last difference. */
export async function eventually(assert: () => unknown, options?: WaitOptions) {
  await waitUntil('the expectation holds', async () => (await assert(), true), options);
}

/** Fails when `work` takes longer than the deadline. */
export async function within<T>(timeoutMs: number, what: string, work: Promise<T>): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`Over ${timeoutMs / 1000} s: ${what}.`)), timeoutMs);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}

/** Lets a test hold a handler at one record: `await gate.opened` there, `gate.open()` here. */
export function createGate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { opened, open };
}

import { EXIT_FAILURE } from './exit';

/** A terminal and `npm run` each pass on one Ctrl-C, which must not count as two. */
const SAME_REQUEST_WITHIN_MS = 1000;

/** Aborts at the first SIGINT or SIGTERM, so that the verb ends in order. A second ends it at once. */
export function interruptSignal(): AbortSignal {
  const controller = new AbortController();
  let firstAtMs: number | undefined;
  for (const name of ['SIGINT', 'SIGTERM']) {
    process.on(name, () => {
      firstAtMs ??= performance.now();
      if (performance.now() - firstAtMs > SAME_REQUEST_WITHIN_MS) process.exit(EXIT_FAILURE);
      controller.abort(name);
    });
  }
  return controller.signal;
}

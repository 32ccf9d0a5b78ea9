import type { startWorker as StartWorker } from './runtime/worker/start';

export * from './config/public';
export { MusterError, NonRetryableError } from './core/errors';
export { MusterClient } from './runtime/client/client';
export type * from './runtime/client/types';
export type * from './runtime/worker/types';

/** Starts a worker in this process. It installs no signal handler: call `stop` yourself. */
export const startWorker: typeof StartWorker = async (...args) => {
  // Loaded late: every command reads a configuration that imports this file, and the SDK is slow.
  const worker = await import('./runtime/worker/start.js');
  return worker.startWorker(...args);
};

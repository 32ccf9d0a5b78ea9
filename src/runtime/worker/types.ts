import type { Logger } from 'pino';
import type { CollectorState } from '../../core/collector';
import type { Meters } from '../../core/meters';

export interface StartWorkerOptions {
  /** Start the task queue's observer unless it runs already. @default true */
  observer?: boolean;
  /** @default JSON lines on standard output, or readable ones on a terminal */
  logger?: Logger;
  /** Told what collectors and the observer count. @default nothing is counted */
  meters?: Meters;
  /** How statuses and Temporal's UI name this worker. @default 'host:pid' */
  name?: string;
}

export interface SeatStatus {
  group: string;
  /** The collector's workflow id. */
  collector: string;
  state: CollectorState;
}

export interface MusterWorker {
  readonly name: string;
  /**
   * Hands the collectors over to other workers in order, within `worker.stopWithin`. May be called
   * more than once, and never rejects.
   */
  stop(): Promise<void>;
  /** Resolves when the worker has stopped, and rejects if a failure stopped it. */
  readonly stopped: Promise<void>;
  /** False once it is stopping, and while Temporal does not answer. */
  ready(): boolean;
  /** The collectors that it runs now. */
  seats(): SeatStatus[];
}

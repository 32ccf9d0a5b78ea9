import { type Client, isGrpcServiceError } from '@temporalio/client';
import { optionalTsToMs } from '@temporalio/common/lib/time';
import { temporal } from '@temporalio/proto';
import type { Logger } from 'pino';
import { errorText } from '../../src/core/errors';
import { withCollectors } from '../../src/core/placement';
import { decodeNotice, encodeNotice, type WorkerLoad } from '../../src/core/worker-load';

const { TaskQueueKind, TaskQueueType } = temporal.api.enums.v1;

const REFRESH_EVERY_MS = 2000;
/** A notice this much older than our own is from a worker that is dead or cut off. */
const STALE_AFTER_MS = 5000;
const NOTICE_DELAY_MS = 200;
const ANSWER_WITHIN_MS = 4000;
/** One or two slow answers are no outage. */
const OUTAGE_AFTER_FAILURES = 3;
/** gRPC's deadline exceeded, unavailable and unauthenticated. Any other code is an answer. */
const NO_ANSWER_CODES = [4, 14, 16];
/** Every worker that was cut off by the same outage has reconnected after this long. */
const STEADY_AFTER_MS = 15_000;

export interface WorkerRosterOptions {
  client: Client;
  taskQueue: string;
  address: string;
  log: Logger;
  load(): WorkerLoad;
  /** Called with every live worker's notice, this one's included, at each periodic refresh. */
  onRefresh(workers: WorkerLoad[]): void;
}

/**
 * Who else works on the task queue, and how loaded they are. Temporal lists the pollers of a queue
 * by their identity, so each worker polls one that never has a task, with its load as the identity.
 * That costs no history and no billed action. Without it, collectors stay where they first land.
 */
export class WorkerRoster {
  isConnected = true;
  private workers: WorkerLoad[] = [];
  private expected: { queue: string; group: string; atMs: number }[] = [];
  private failures = 0;
  private failedAtMs = -Infinity;
  private serial = 0;
  private posted = '';
  private poll: AbortController | undefined;
  private refreshTimer: NodeJS.Timeout | undefined;
  private noticeTimer: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(private readonly options: WorkerRosterOptions) {}

  /** Whether this worker's contact with Temporal has been unbroken for a while. */
  get isSteady(): boolean {
    return performance.now() - this.failedAtMs > STEADY_AFTER_MS;
  }

  start(): void {
    this.post();
    this.refreshTimer = setInterval(() => {
      this.post();
      void this.refresh().then((isFresh) => isFresh && this.options.onRefresh(this.workers));
    }, REFRESH_EVERY_MS);
  }

  /** The other workers, counting the collectors that this one has just sent them. */
  others(): WorkerLoad[] {
    const ownQueue = this.options.load().queue;
    return this.workers
      .filter(({ queue }) => queue !== ownQueue)
      .map((worker) =>
        this.expected
          .filter(({ queue }) => queue === worker.queue)
          .reduce((load, { group }) => withCollectors(load, group, 1), worker),
      );
  }

  expect(queue: string, group: string): void {
    this.expected.push({ queue, group, atMs: performance.now() });
  }

  /** Posts this worker's load soon, if it has changed. */
  loadChanged(): void {
    if (this.isClosed) return;
    this.noticeTimer ??= setTimeout(() => {
      this.noticeTimer = undefined;
      if (encodeNotice(this.options.load(), this.serial) !== this.posted) this.post();
    }, NOTICE_DELAY_MS);
  }

  /** Never rejects: gives whether Temporal answered. */
  async refresh(): Promise<boolean> {
    const { client } = this.options;
    const askedAtMs = performance.now();
    try {
      const { pollers } = await client.withDeadline(Date.now() + ANSWER_WITHIN_MS, () =>
        client.workflowService.describeTaskQueue({
          ...this.noticeQueue(),
          taskQueueType: TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        }),
      );
      this.workers = liveWorkers(pollers);
      this.expected = this.expected.filter(({ atMs }) => askedAtMs - atMs < 3 * NOTICE_DELAY_MS);
      this.noteAnswer();
      return !this.isClosed;
    } catch (error) {
      if (this.isClosed) return false;
      if (isGrpcServiceError(error) && !NO_ANSWER_CODES.includes(error.code)) {
        this.options.log.debug({ error: errorText(error) }, 'the other workers cannot be listed');
        this.workers = [];
        this.noteAnswer();
      } else this.noteSilence(error);
      return false;
    }
  }

  /** Posts the load as it is now, even if it has not changed. */
  post(): void {
    const { client } = this.options;
    const load = this.options.load();
    if (encodeNotice(load, this.serial) !== this.posted) this.serial++;
    const identity = (this.posted = encodeNotice(load, this.serial));
    this.poll?.abort();
    this.poll = new AbortController();
    // The next post cuts this poll short. Temporal logs a warning for a deadline under 20 s.
    const poll = (): Promise<unknown> =>
      client.withDeadline(Date.now() + 30_000, () =>
        client.workflowService.pollWorkflowTaskQueue({ ...this.noticeQueue(), identity }),
      );
    client.withAbortSignal(this.poll.signal, poll).catch(() => undefined);
  }

  close(): void {
    clearInterval(this.refreshTimer);
    clearTimeout(this.noticeTimer);
    this.isClosed = true;
    this.poll?.abort();
  }

  // Sticky, because a normal queue has partitions and only one of them is described.
  private noticeQueue(): { namespace: string; taskQueue: temporal.api.taskqueue.v1.ITaskQueue } {
    const { client, taskQueue } = this.options;
    const kind = TaskQueueKind.TASK_QUEUE_KIND_STICKY;
    return {
      namespace: client.options.namespace,
      taskQueue: { name: `${taskQueue}@workers`, kind, normalName: taskQueue },
    };
  }

  private noteAnswer(): void {
    if (!this.isConnected) this.options.log.info('Temporal answers again');
    this.isConnected = true;
    this.failures = 0;
  }

  private noteSilence(error: unknown): void {
    const { log, address } = this.options;
    if (++this.failures === OUTAGE_AFTER_FAILURES) {
      this.isConnected = false;
      log.warn(
        { error: errorText(error) },
        `Temporal at ${address} does not answer; running collectors go on`,
      );
    }
    this.failedAtMs = performance.now();
  }
}

function liveWorkers(pollers: temporal.api.taskqueue.v1.IPollerInfo[]): WorkerLoad[] {
  const notices = pollers.flatMap(({ identity, lastAccessTime }) => {
    const notice = decodeNotice(identity ?? '');
    return notice ? [{ ...notice, atMs: optionalTsToMs(lastAccessTime) ?? 0 }] : [];
  });
  // All times are the server's, so the workers' clocks do not matter.
  const nowMs = Math.max(...notices.map(({ atMs }) => atMs));
  const latest = new Map(
    notices.sort((a, b) => a.serial - b.serial).map((notice) => [notice.load.queue, notice]),
  );
  return [...latest.values()]
    .filter(({ atMs }) => nowMs - atMs < STALE_AFTER_MS)
    .map(({ load }) => load)
    .sort((a, b) => (a.queue < b.queue ? -1 : 1));
}

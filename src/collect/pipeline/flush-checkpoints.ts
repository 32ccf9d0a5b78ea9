import type { Callbacks } from './callbacks';
import { advanceClaim, type CheckpointEvents, type Checkpoints } from './checkpoints';
import type { Pipeline } from './pipeline';
import { leaseHolds, type Scope } from './scope';

/** A record is done when a `flush` after it has succeeded. */
export class FlushCheckpoints implements Checkpoints {
  private readonly due = new Set<Pipeline>();
  /** Held for a flush, and waiting for their calls to end or for their turn. */
  private readonly held = new Map<Pipeline, () => void>();
  private isQueued = false;
  private cancelTimer: (() => void) | undefined;

  constructor(
    private readonly scope: Scope,
    private readonly callbacks: Callbacks,
    private readonly events: CheckpointEvents,
  ) {}

  progressed(pipeline: Pipeline): void {
    // Only markers or gaps were passed, and the handler has nothing to flush.
    if (pipeline.begunSinceSave === 0) return advanceClaim(pipeline);
    if (this.held.has(pipeline)) return;
    this.due.add(pipeline);
    this.cancelTimer ??= this.scope.clock.after(this.scope.group.flushEveryMs, () => {
      this.cancelTimer = undefined;
      for (const due of this.due) this.flushWhenIdle(due);
      this.due.clear();
    });
  }

  async saveNow(pipelines: readonly Pipeline[]): Promise<string | undefined> {
    const isUnflushed = (one: Pipeline): boolean => one.begunSinceSave > 0 && one.hasProgress();
    if (pipelines.some(isUnflushed)) await this.leaseOrLoss(pipelines);
    const claims = pipelines.filter(isUnflushed).map(({ claim }) => claim);
    const error = await this.callbacks.call('flush', claims);
    if (error !== undefined) return error;
    for (const pipeline of pipelines.filter((one) => one.hasProgress())) {
      advanceClaim(pipeline);
      this.events.saved(pipeline);
    }
    return undefined;
  }

  close(): void {
    this.cancelTimer?.();
  }

  /** Pipelines that are idle share a flush; one in a slow call gets a later one and delays nobody. */
  private flushWhenIdle(pipeline: Pipeline): void {
    this.held.set(pipeline, pipeline.hold());
    void pipeline.idle().then(() => {
      if (this.isQueued) return;
      this.isQueued = true;
      void this.callbacks.inTurn(() => this.flushIdle());
    });
  }

  private async flushIdle(): Promise<void> {
    this.isQueued = false;
    const idle = [...this.held.keys()].filter((pipeline) => pipeline.isIdle);
    const flushed = idle.filter((pipeline) => pipeline.hasProgress());
    const error = await this.saveNow(flushed);
    if (error !== undefined) this.events.failed(flushed, error);
    for (const pipeline of idle) {
      this.held.get(pipeline)?.();
      this.held.delete(pipeline);
    }
  }

  /** A member that may have been replaced must not overwrite what its successor has flushed. */
  private async leaseOrLoss(pipelines: readonly Pipeline[]): Promise<void> {
    const { clock, lease, ended } = this.scope;
    if (clock.now() < lease.validUntilMs) return;
    await leaseHolds(this.scope, AbortSignal.any([ended, ...pipelines.map((one) => one.closing)]));
  }
}

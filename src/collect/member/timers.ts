import type { Clock } from '../pipeline/clock';

/** A member's timers, so that closing it leaves none running and nothing waiting on one. */
export class Timers {
  private readonly onClose = new Set<() => void>();
  private closed = false;

  constructor(private readonly clock: Clock) {}

  now(): number {
    return this.clock.now();
  }

  /** Returns how to cancel it. Never fires once closed. */
  after(ms: number, action: () => void): () => void {
    if (this.closed) return () => undefined;
    const cancel = (): void => {
      this.onClose.delete(cancel);
      cancelTimer();
    };
    const cancelTimer = this.clock.after(ms, () => {
      this.onClose.delete(cancel);
      action();
    });
    this.onClose.add(cancel);
    return cancel;
  }

  /** What `work` gives, or `undefined` after `ms` or on closing. `work` is not stopped. */
  within<Result>(ms: number, work: Promise<Result>): Promise<Result | undefined> {
    return new Promise((resolve, reject) => {
      const cleanUp = (): void => {
        this.onClose.delete(giveUp);
        cancel();
      };
      const giveUp = (): void => {
        cleanUp();
        resolve(undefined);
      };
      const cancel = this.after(ms, giveUp);
      this.onClose.add(giveUp);
      void work.then(resolve, reject).then(cleanUp);
      if (this.closed) giveUp();
    });
  }

  /** Ends early on closing. */
  async sleep(ms: number): Promise<void> {
    await this.within(ms, new Promise(() => undefined));
  }

  close(): void {
    this.closed = true;
    for (const end of this.onClose) end();
  }
}

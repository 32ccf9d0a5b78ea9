import type { Batcher } from './batcher';
import type { Feed } from './feed';
import type { Order } from './order';
import type { Task } from './task';

/** One task at a time: a record, or with a `batcher` a batch. */
export class PartitionOrder implements Order {
  readonly parallel = false;
  private current: Task | undefined = undefined;
  /** Retries and the parts of a split batch, which come before anything new. */
  private readonly returned: Task[] = [];

  constructor(
    private readonly feed: Feed,
    private readonly batcher?: Batcher,
  ) {}

  get drained(): boolean {
    return this.firstUnfinished() === undefined;
  }

  take(): Task | undefined {
    if (this.current) return undefined;
    if (this.returned.length > 0) return (this.current = this.returned.shift());
    if (this.batcher) return (this.current = this.batcher.take());
    const record = this.feed.peek();
    return (this.current = record && this.feed.take(record));
  }

  finish(): void {
    this.current = undefined;
  }

  putBack(tasks: readonly Task[]): void {
    this.current = undefined;
    this.returned.unshift(...tasks);
  }

  frontier(): bigint {
    const offset = this.firstUnfinished();
    return offset === undefined ? this.feed.offset() : BigInt(offset);
  }

  finished(): undefined {
    return undefined;
  }

  close(): void {
    this.batcher?.close();
  }

  private firstUnfinished(): string | undefined {
    return (this.current ?? this.returned[0] ?? this.batcher)?.offset;
  }
}

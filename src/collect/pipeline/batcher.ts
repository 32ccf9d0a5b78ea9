import type { FetchedRecord, RecordRun } from '../../kafka/types';
import type { Feed } from './feed';
import type { Scope } from './scope';
import { Task } from './task';

/** Without it, `maxRecords` large records could take any amount of memory. */
const DEFAULT_MAX_BYTES = 8 * 1024 * 1024;

/** Gathers one partition's records into batches. */
export class Batcher {
  private records: FetchedRecord[] = [];
  private runs: RecordRun[] = [];
  private skip = 0;
  private bytes = 0;
  private due = false;
  private cancelWait: (() => void) | undefined;

  constructor(
    private readonly scope: Scope,
    private readonly feed: Feed,
    private readonly onDue: () => void,
  ) {}

  /** Of the first record that waits for its batch to fill. */
  get offset(): string | undefined {
    return this.records[0]?.offset;
  }

  take(): Task | undefined {
    const full = this.gather();
    const { offset, records } = this;
    if (offset === undefined) return undefined;

    const { maxWaitMs } = this.scope.group.batch;
    if (!full && !this.due && maxWaitMs > 0) {
      this.cancelWait ??= this.scope.clock.after(maxWaitMs, () => {
        this.due = true;
        this.onDue();
      });
      return undefined;
    }
    const task = new Task(offset, this.runs, this.skip, records.length, records);
    this.close();
    return task;
  }

  close(): void {
    this.cancelWait?.();
    this.cancelWait = undefined;
    this.records = [];
    this.runs = [];
    this.bytes = 0;
    this.due = false;
  }

  /** True if the batch can take no more. A record above `maxBytes` makes a batch by itself. */
  private gather(): boolean {
    const { maxRecords, maxBytes = DEFAULT_MAX_BYTES } = this.scope.group.batch;
    for (let room; (room = maxRecords - this.records.length) > 0 && this.bytes < maxBytes;) {
      const part = this.feed.takeUpTo(room, maxBytes - this.bytes, this.records.length === 0);
      if (!part) return this.feed.rewind !== undefined;
      if (part.records.length === 0) break;

      if (this.runs.length === 0) this.skip = part.skip;
      if (this.runs.at(-1) !== part.run) this.runs.push(part.run);
      this.records = this.records.length === 0 ? part.records : this.records.concat(part.records);
      this.bytes += part.bytes;
    }
    return true;
  }
}

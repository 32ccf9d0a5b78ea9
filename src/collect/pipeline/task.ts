import type { Mark } from '../../core/frontier';
import { splitSizes } from '../../core/retry';
import type { FetchedRecord, RecordRun } from '../../kafka/types';

/** The records of one handler call, across its attempts. */
export class Task {
  /** Attempts that have failed. */
  failures = 0;
  wasSplit = false;
  /** With key order or none: its place in the window, and the key that it blocks. */
  mark: Mark | undefined = undefined;
  key: string | null = null;

  constructor(
    /** The first record's. */
    readonly offset: string,
    /** The task is `size` records, from index `skip` of these runs laid end to end. */
    private readonly runs: readonly RecordRun[],
    private readonly skip: number,
    readonly size: number,
    private untouched: FetchedRecord | FetchedRecord[] | undefined,
  ) {}

  /** The record as Kafka has it, whatever an earlier attempt did to its own. */
  record(): FetchedRecord {
    const records = this.records();
    return (Array.isArray(records) ? records[0] : records) as FetchedRecord;
  }

  /** The same, for a batch. */
  batch(): FetchedRecord[] {
    const records = this.records();
    return Array.isArray(records) ? records : [records];
  }

  /** Its parts, in order. `culprit` is the index of a record known to be at fault. */
  split(culprit?: number): Task[] {
    const records = this.batch();
    let next = 0;
    return splitSizes(this.size, culprit).map((size) => {
      const start = next;
      next += size;
      const part = records.slice(start, next);
      const { offset } = part[0] as FetchedRecord;
      const task = new Task(offset, this.runs, this.skip + start, size, part);
      task.wasSplit = this.wasSplit || culprit === undefined;
      return task;
    });
  }

  private records(): FetchedRecord | FetchedRecord[] {
    const records = this.untouched ?? this.readAgain();
    this.untouched = undefined;
    return records;
  }

  private readAgain(): FetchedRecord[] {
    const records: FetchedRecord[] = [];
    let index = this.skip;
    for (const run of this.runs) {
      for (; index < run.records.length && records.length < this.size; index++) {
        records.push(run.again(index));
      }
      index -= run.records.length;
    }
    return records;
  }
}

export function recordBytes({ key, value }: FetchedRecord): number {
  return (key?.length ?? 0) + (value?.length ?? 0);
}

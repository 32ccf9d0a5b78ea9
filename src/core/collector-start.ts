import { COLLECTOR_MEMO_KEY, type CollectorMemo } from './collector';
import { inlineCode } from './markdown';

/** A frozen worker swallows workflow tasks, each of which is lost for this long. */
export const COLLECTOR_TASK_TIMEOUT_MS = 3000;

export interface CollectorStartOptions {
  args: [{ group: string }];
  memo: Record<string, CollectorMemo>;
  staticSummary: string;
  workflowTaskTimeout: number;
}

/** What Muster adds to an id and a task queue when it starts a collector. None of it is needed. */
export function collectorStartOptions(group: string): CollectorStartOptions {
  return {
    args: [{ group }],
    memo: {
      [COLLECTOR_MEMO_KEY]: { version: 1, group, state: 'joining', worker: null, waiting: null },
    },
    staticSummary: `Collects for the group ${inlineCode(group.slice(0, 100))}`,
    workflowTaskTimeout: COLLECTOR_TASK_TIMEOUT_MS,
  };
}

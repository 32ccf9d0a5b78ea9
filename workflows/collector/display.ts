import { defineSearchAttributeKey } from '@temporalio/common';
import {
  setCurrentDetails,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
} from '@temporalio/workflow';
import {
  COLLECTOR_MEMO_KEY,
  type CollectorMemo,
  type CollectorStatus,
  GROUP_SEARCH_ATTRIBUTE,
} from '../../src/core/collector';
import { codeBlock, inlineCode } from '../../src/core/markdown';
import { formatRanges } from '../../src/core/partitions';
import { type Collector, statusOf } from './state';

const REBALANCES_SHOWN = 5;
const groupAttribute = defineSearchAttributeKey(GROUP_SEARCH_ATTRIBUTE, 'KEYWORD');

/** Brings the UI's details, the memo and the search attribute up to date. */
export function display(collector: Collector): void {
  const status = statusOf(collector);
  setCurrentDetails(details(status));

  const { group, state, worker, waiting } = status;
  const { memo, typedSearchAttributes } = workflowInfo();
  const next: CollectorMemo = { version: 1, group, state, worker, waiting };
  if (JSON.stringify(memo?.[COLLECTOR_MEMO_KEY]) !== JSON.stringify(next)) {
    upsertMemo({ [COLLECTOR_MEMO_KEY]: next });
  }
  // Setting an attribute that the namespace lacks would fail the workflow task for ever.
  if (collector.seat?.searchable && typedSearchAttributes.get(groupAttribute) !== group) {
    upsertSearchAttributes([{ key: groupAttribute, value: group }]);
  }
}

function details(status: CollectorStatus): string {
  const { group, state, worker, partitions, waiting, rebalances } = status;
  const owned = Object.entries(partitions).map(
    ([topic, numbers]) => `${inlineCode(topic)} ${formatRanges(numbers)}`,
  );
  const changes = rebalances
    .slice(-REBALANCES_SHOWN)
    .reverse()
    .map(({ at, text }) => `${at}\n${text}`);
  return [
    `- **Group:** ${inlineCode(group)}`,
    `- **State:** ${state}`,
    ...(waiting === null ? [] : [`- **Waiting:** ${inlineCode(waiting)}`]),
    `- **Worker:** ${worker === null ? 'none' : inlineCode(worker)}`,
    `- **Partitions:** ${owned.join('; ') || 'none'}`,
    ...(changes.length > 0 ? ['\n**Latest rebalances**\n', codeBlock(changes.join('\n\n'))] : []),
  ].join('\n');
}

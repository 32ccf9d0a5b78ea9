import { ApplicationFailure, proxyActivities } from '@temporalio/workflow';
import type { CollectorActivities } from '../../activities/collector/types';
import { errorText } from '../../src/core/errors';

const MAX_GROUPS_NAMED = 50;

const { knownGroups } = proxyActivities<CollectorActivities>({
  startToCloseTimeout: '3s',
  retry: { maximumInterval: '1s' },
  summary: 'Lists the groups, to name them in the error',
});

/** The group that the input names. Any other input fails the workflow, with what it should be. */
export async function readGroup(input: unknown): Promise<string> {
  if (typeof input === 'object' && input !== null) {
    const { group, ...rest } = input as Record<string, unknown>;
    if (typeof group === 'string' && group !== '' && Object.keys(rest).length === 0) return group;
  }
  const given = input === undefined ? 'no input' : `the input ${quote(input)}`;
  throw ApplicationFailure.nonRetryable(
    `The collector was started with ${given}. Start it with {"group":"<name>"} and nothing else. ` +
      nameGroups(await knownGroups()),
    'MUSTER_INPUT_INVALID',
  );
}

export function unknownGroupFailure(group: string, known: Iterable<string>): ApplicationFailure {
  return ApplicationFailure.nonRetryable(
    `No worker has a group ${quote(group)}. ${nameGroups([...known])} ` +
      'Name one of them, or add the group to the configuration and restart the workers.',
    'MUSTER_GROUP_UNKNOWN',
  );
}

function nameGroups(groups: string[]): string {
  const names = groups.sort().slice(0, MAX_GROUPS_NAMED).join(', ') || 'none';
  const more = groups.length - MAX_GROUPS_NAMED;
  return `Known groups: ${names}${more > 0 ? ` and ${more} more` : ''}.`;
}

function quote(value: unknown): string {
  return errorText(JSON.stringify(value), 260);
}

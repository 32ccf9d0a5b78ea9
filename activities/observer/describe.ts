import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import { defaultPayloadConverter, fromPayloadsAtIndex } from '@temporalio/common';
import type { LiveSummary } from './protocol';

export interface ObserverDescription {
  running: boolean;
  /** From the watch's last heartbeat; `null` for a moment after each decision, or with no worker. */
  live: LiveSummary | null;
}

/** One request that needs no worker. Gives `null` if Temporal knows no such workflow. */
export async function describeObserver(
  client: Client,
  id: string,
): Promise<ObserverDescription | null> {
  try {
    const { status, raw } = await client.workflow.getHandle(id).describe();
    const watch = raw.pendingActivities?.find(({ activityType }) => activityType?.name === 'watch');
    const details = watch?.heartbeatDetails?.payloads;
    const live = fromPayloadsAtIndex<LiveSummary | undefined>(defaultPayloadConverter, 0, details);
    return { running: status.name === 'RUNNING', live: live?.version === 1 ? live : null };
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return null;
    throw error;
  }
}

import type { Client } from '@temporalio/client';
import type { TemporalConfig } from '../../config/resolved';
import { observerId } from '../../core/workflow-ids';
import { temporalError } from '../temporal';

const ANSWER_WITHIN_MS = 15_000;

/** Starts the task queue's observer, unless it runs already. */
export async function ensureObserver(client: Client, config: TemporalConfig): Promise<void> {
  const { taskQueue } = config;
  try {
    await client.withDeadline(Date.now() + ANSWER_WITHIN_MS, () =>
      client.workflow.start('observer', {
        workflowId: observerId(taskQueue),
        workflowIdConflictPolicy: 'USE_EXISTING',
        taskQueue,
        staticSummary: 'Starts and stops collectors as lag comes and goes',
      }),
    );
  } catch (error) {
    throw temporalError(config, error instanceof Error ? (error.cause ?? error) : error);
  }
}

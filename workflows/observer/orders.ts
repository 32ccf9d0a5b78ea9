import { getExternalWorkflowHandle, log, startChild, TemporalFailure } from '@temporalio/workflow';
import { COLLECTOR_WORKFLOW } from '../../src/core/collector';
import { collectorStartOptions } from '../../src/core/collector-start';
import type { Order } from '../../src/core/observe/orders';
import * as collector from '../collector/messages';
import { type GroupState, type Observer, recordOrder } from './state';

const SIGNALS = {
  stop: collector.stopSignal,
  pause: collector.pauseSignal,
  resume: collector.resumeSignal,
  spread: collector.spreadSignal,
};

/**
 * Carries out a watch's orders, and gives the number of children started. A failure needs no
 * handling here: the watcher learns what really runs by asking Temporal.
 */
export async function carryOut(self: Observer, orders: readonly Order[]): Promise<number> {
  const commands: Promise<unknown>[] = [];
  let started = 0;
  for (const order of orders) {
    const { group, kind, collectors } = order;
    const state = self.groups.get(group);
    const override = state?.override ?? {};
    // The signal may have come while the watch was deciding.
    if (kind === 'start' && (self.stopping || (override.heldUntilMs ?? 0) > Date.now())) continue;
    recordOrder(self, order);
    if (kind === 'note') continue;
    if (kind === 'start') started += collectors.length;
    for (const id of collectors) {
      const command =
        kind === 'start'
          ? start(group, id, state)
          : getExternalWorkflowHandle(id).signal(SIGNALS[kind]);
      commands.push(command.catch((error: unknown) => ignore(error, id)));
    }
  }
  await Promise.all(commands);
  return started;
}

/** Abandoned, so that collectors outlive their observer and the next one can adopt them. */
function start(group: string, workflowId: string, state: GroupState | undefined): Promise<unknown> {
  const options = collectorStartOptions(group);
  const { paused, max } = state?.override ?? {};
  const extras = { paused, max: max === 0 ? undefined : max, begunOn: state?.notes?.begunOn };
  const hasExtras = Object.values(extras).some((value) => value !== undefined);
  return startChild(COLLECTOR_WORKFLOW, {
    ...options,
    workflowId,
    args: hasExtras ? [...options.args, extras] : options.args,
    parentClosePolicy: 'ABANDON',
    cancellationType: 'ABANDON',
  });
}

function ignore(error: unknown, id: string): void {
  if (!(error instanceof TemporalFailure)) throw error;
  log.debug('a collector had already started or ended', { collector: id, error: error.message });
}

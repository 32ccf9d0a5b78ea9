import { WorkflowNotFoundError } from '@temporalio/client';
import {
  type CollectorDescription,
  describeCollector,
  listCollectors,
} from '../../../activities/collector/describe';
import { type ObserverStatus, statusQuery } from '../../../workflows/observer/messages';
import { MusterError } from '../../core/errors';
import { recogniseMember } from '../../core/member-identity';
import { collectorId, observerId, parseCollectorId } from '../../core/workflow-ids';
import { KafkaError } from '../../kafka/errors';
import type { Session } from './session';

const DESCRIBED_AT_ONCE = 20;
const QUERY_WITHIN_MS = 5000;
/** A poll lasts a minute, and Temporal lists its worker for minutes after the last one. */
const POLLER_GONE_AFTER_MS = 75_000;
const WORKFLOW_TASK_QUEUE = 1;

/** Unlike the observer's ids it does not end in `-<n>`, so the observer never adopts it. */
export function manualCollectorId(taskQueue: string, group: string, number: number): string {
  return `${taskQueue}-${group}-manual${number}`;
}

export function isObservers(taskQueue: string, collector: CollectorDescription): boolean {
  const numbered = parseCollectorId(taskQueue, collector.id)?.group === collector.group;
  return numbered && collector.parentId !== null;
}

/** Leaves out the ids that Temporal does not know. */
export async function describeAll(
  session: Session,
  ids: Iterable<string>,
): Promise<CollectorDescription[]> {
  const waiting = [...new Set(ids)];
  const described: CollectorDescription[] = [];
  while (waiting.length > 0) {
    const some = waiting.splice(0, DESCRIBED_AT_ONCE);
    const answers = await session.temporal((client) =>
      Promise.all(some.map((id) => describeCollector(client, id))),
    );
    described.push(...answers.filter((answer) => answer !== null));
  }
  return described;
}

/**
 * A group's running collectors, oldest first. Temporal's list trails by a second or so, hence
 * also the group's members, and the ids that Muster gives out, which it takes lowest first.
 */
export async function runningCollectors(
  session: Session,
  group: string,
): Promise<CollectorDescription[]> {
  const { taskQueue } = session;
  const [listed, members, ...numbered] = await Promise.all([
    session.temporal((client) => listCollectors(client, { taskQueue, group })),
    memberCollectorIds(session, group),
    describeNumbered(session, (number) => collectorId(taskQueue, group, number)),
    describeNumbered(session, (number) => manualCollectorId(taskQueue, group, number)),
  ]);
  const known = new Set(numbered.flat().map(({ id }) => id));
  const others = [...listed.map(({ id }) => id), ...members].filter((id) => !known.has(id));
  return [...numbered.flat(), ...(await describeAll(session, others))]
    .filter((collector) => collector.running && collector.group === group)
    .sort((a, b) => a.startedAtMs - b.startedAtMs);
}

async function describeNumbered(
  session: Session,
  idOf: (number: number) => string,
): Promise<CollectorDescription[]> {
  const described: CollectorDescription[] = [];
  for (let size = 2; ; size *= 2) {
    const ids = Array.from({ length: size }, (_, at) => idOf(described.length + at + 1));
    const found = await describeAll(session, ids);
    described.push(...found);
    if (found.length < size) return described;
  }
}

async function memberCollectorIds({ kafka }: Session, group: string): Promise<string[]> {
  const description = (await kafka.describeGroups([group])).get(group);
  if (!description || description instanceof KafkaError) return [];
  return description.members.flatMap((member) => recogniseMember(member).collector ?? []);
}

export async function isRunning(session: Session, id: string): Promise<boolean> {
  const description = await session.temporal((client) =>
    unlessClosed(client.workflow.getHandle(id).describe()),
  );
  return description?.status.name === 'RUNNING';
}

export function observerIsRunning(session: Session): Promise<boolean> {
  return isRunning(session, observerId(session.taskQueue));
}

/** A query needs a worker: `null` if none answers in time. */
export function askObserver(session: Session): Promise<ObserverStatus | null> {
  const id = observerId(session.taskQueue);
  return session
    .temporal((client) => client.workflow.getHandle(id).query(statusQuery), QUERY_WITHIN_MS)
    .catch(() => null);
}

/** False if the workflow is not running. */
export function signal(
  session: Session,
  id: string,
  { name }: { name: string },
  ...args: unknown[]
): Promise<boolean> {
  return session.temporal(async (client) => {
    const sent = client.workflow.getHandle(id).signal(name, ...args);
    return (await unlessClosed(sent.then(() => true))) ?? false;
  });
}

function unlessClosed<Result>(request: Promise<Result>): Promise<Result | undefined> {
  return request.catch((error: unknown) => {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  });
}

/** The workers that have polled the task queue lately. One that died is listed for a minute more. */
export async function pollingWorkers(session: Session): Promise<string[]> {
  const { pollers } = await session.temporal((client) =>
    client.workflowService.describeTaskQueue({
      namespace: session.config.temporal.namespace,
      taskQueue: { name: session.taskQueue },
      taskQueueType: WORKFLOW_TASK_QUEUE,
    }),
  );
  const since = Date.now() - POLLER_GONE_AFTER_MS;
  const recent = pollers.filter((poller) => Number(poller.lastAccessTime?.seconds) * 1000 > since);
  return [...new Set(recent.map(({ identity }) => identity ?? ''))].sort();
}

export function noWorker({ taskQueue }: Session, consequence = ''): MusterError {
  return new MusterError({
    code: 'MUSTER_NO_WORKER',
    message: `No worker answers on the task queue "${taskQueue}"${consequence}.`,
    nextStep: 'Start one with `muster run`.',
    retryable: true,
  });
}

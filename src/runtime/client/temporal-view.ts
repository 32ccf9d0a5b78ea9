import { type CollectorDescription, listCollectors } from '../../../activities/collector/describe';
import { describeObserver } from '../../../activities/observer/describe';
import type { LiveGroup } from '../../../activities/observer/protocol';
import { errorText } from '../../core/errors';
import type { GroupOverride } from '../../core/overrides';
import { observerId } from '../../core/workflow-ids';
import type { Session } from './session';
import { askObserver, describeAll, pollingWorkers } from './workflows';

/** What Temporal knows of a task queue. With `error`, nothing. */
export interface TemporalView {
  error: string | null;
  workers: string[] | null;
  observerRunning: boolean | null;
  collectors: CollectorDescription[];
  overrides: Map<string, GroupOverride>;
  /** The observer's latest verdicts, which rest on more than one look at Kafka. */
  observed: Map<string, LiveGroup>;
}

/** `members` are collector ids that Kafka shows, which Temporal's list may not show yet. */
export async function viewTemporal(
  session: Session,
  { group, members }: { group?: string; members: Promise<string[]> },
): Promise<TemporalView> {
  const { taskQueue } = session;
  try {
    const [listed, pollers, observer] = await Promise.all([
      session.temporal((client) => listCollectors(client, { taskQueue, group })),
      pollingWorkers(session),
      session.temporal((client) => describeObserver(client, observerId(taskQueue))),
    ]);
    const asked = observer?.running === true && pollers.length > 0;
    const [described, status] = await Promise.all([
      members.then((ids) => describeAll(session, [...listed.map(({ id }) => id), ...ids])),
      asked ? askObserver(session) : null,
    ]);
    const overrides = status
      ? status.groups.map(({ group, override }) => ({ group, ...override }))
      : (observer?.running && observer.live?.overrides) || [];
    const observed = (status && observer?.live?.groups) ?? [];
    return {
      error: null,
      // Temporal lists a dead worker for a minute more, but a query that nobody answers shows it.
      workers: asked && !status ? [] : pollers,
      observerRunning: observer?.running ?? false,
      collectors: described.filter(({ running }) => running),
      overrides: new Map(overrides.map(({ group, ...override }) => [group, override])),
      observed: new Map(observed.map((live) => [live.group, live])),
    };
  } catch (error) {
    const nothing = { collectors: [], overrides: new Map(), observed: new Map() };
    return { error: errorText(error), workers: null, observerRunning: null, ...nothing };
  }
}

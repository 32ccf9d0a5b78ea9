import { collectorId, observerId } from '../../src/core/workflow-ids';
import type { ObserverStatus } from '../../workflows/observer/messages';
import type { Rig } from './rig';
import { waitUntil } from './wait';

/** A test's view of the task queue's observer. */
export function observerOf(t: Rig) {
  const id = observerId(t.taskQueue);
  const handle = t.temporal.client.workflow.getHandle(id);
  const status = () => t.temporal.status<ObserverStatus>(id);
  const decisions = async (group: string) =>
    (await status()).decisions
      .filter((decision) => decision.group === group)
      .map(({ text }) => text);

  /** How many collectors the decisions that begin with `verb` have named in all. */
  const total = async (group: string, verb: string) =>
    (await decisions(group)).reduce(
      (sum, text) => sum + Number(new RegExp(`^${verb} (\\d+)`).exec(text)?.[1] ?? 0),
      0,
    );

  /** The numbers of the group's running collectors. Unlike Temporal's list, never stale. */
  async function running(group: string, highest = 6) {
    const numbers = Array.from({ length: highest }, (_, index) => index + 1);
    const states = await Promise.all(
      numbers.map((number) =>
        t.temporal.client.workflow
          .getHandle(collectorId(t.taskQueue, group, number))
          .describe()
          .then(
            (description) => description.status.name,
            (error: Error) =>
              error.name === 'WorkflowNotFoundError' ? 'NONE' : Promise.reject(error),
          ),
      ),
    );
    return numbers.filter((_, index) => states[index] === 'RUNNING');
  }

  const until = <T>(what: string, check: () => Promise<T>, timeoutMs?: number) =>
    waitUntil(what, check, { everyMs: 200, timeoutMs });

  return {
    id,
    handle,
    status,
    decisions,
    running,
    until,
    starts: (group: string) => total(group, 'started'),
    stops: (group: string) => total(group, 'stopped'),
    waitForHealth: (group: string, health: string, timeoutMs?: number) =>
      until(
        `${group} is ${health}`,
        async () => {
          const seen = await status();
          const found = seen.groups.find((entry) => entry.group === group);
          if (seen.state === 'watching' && found?.health === health) return found;
          throw new Error(`It is ${JSON.stringify(found)}.`);
        },
        timeoutMs,
      ),
    waitForCollectors: (group: string, count: number) =>
      until(`${group} has ${count} collectors`, async () => {
        const numbers = await running(group, Math.max(6, count + 1));
        if (numbers.length === count) return numbers;
        throw new Error(
          `It has ${JSON.stringify(numbers)} after ${JSON.stringify(await decisions(group))}.`,
        );
      }),
  };
}

/** Meters that count the observer's polls, so that a test can wait for some and see that nothing happened. */
export function pollCounter() {
  let polls = 0;
  const ignore = () => {};
  const group = {
    handled: ignore,
    handlerTime: ignore,
    retried: ignore,
    deadLettered: ignore,
    rebalanced: ignore,
  };
  return {
    meters: { group: () => group, scaled: ignore, observed: () => void polls++ },
    count: () => polls,
    async pass(more: number) {
      const target = polls + more;
      await waitUntil(`the observer has polled ${more} more times`, () => polls >= target);
    },
  };
}

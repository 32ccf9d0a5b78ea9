import { type Client, WorkflowFailedError } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import type { Logger } from 'pino';
import { errorText } from '../../src/core/errors';
import type { Order } from '../../src/core/observe/orders';
import { type Check, type Entry, nextCheckAtMs } from '../../src/core/observe/roster';
import { applyOverride } from '../../src/core/scaling';
import { collectorId, parseCollectorId } from '../../src/core/workflow-ids';
import { describeCollector, listCollectors } from '../collector/describe';
import type { Watched } from './watched';

export interface InquiryOptions {
  client: Client;
  log: Logger;
  taskQueue: string;
  observer: string;
  groups: ReadonlyMap<string, Watched>;
  /** All groups of the configuration, watched or not. */
  configured: { has(group: string): boolean };
}

const ANSWER_WITHIN_MS = 10_000;
const AT_ONCE = 16;
const LIST_EVERY_MS = 60_000;

/** Asks Temporal which collectors run and how they fare. */
export class Inquiries {
  /** Stops for this observer's collectors of groups that the configuration no longer has. */
  readonly leftovers: Order[] = [];
  private readonly asking = new Set<Entry>();
  private listAtMs = 0;

  constructor(private readonly options: InquiryOptions) {}

  /** Learns what already runs. Rejects if Temporal does not say, since a guess could start twice. */
  async discover(recentCollectors: readonly string[]): Promise<void> {
    const { groups, taskQueue } = this.options;
    for (const id of recentCollectors) {
      groups
        .get(parseCollectorId(taskQueue, id)?.group ?? '')
        ?.supervisor.roster.sight(id, Date.now());
    }
    await this.list();
    const queue = this.due(Date.now());
    const work = async (): Promise<void> => {
      for (let next = queue.pop(); next; next = queue.pop()) await this.check(...next);
    };
    await Promise.all(Array.from({ length: AT_ONCE }, work));
  }

  /** The list trails events, which a detached group cannot afford: it asks for each number. */
  async discoverSubmissions(watched: Watched, slots: number): Promise<void> {
    const { group, override, supervisor } = watched;
    const { min, max = slots, spare } = applyOverride(group, override).collectors;
    for (let number = 1; number <= Math.max(min, Math.min(max, slots) + spare); number++) {
      const id = collectorId(this.options.taskQueue, group.name, number);
      if (supervisor.roster.get(id)) continue;
      const check = await this.describe(id, false);
      if (check?.running)
        supervisor.checked(supervisor.roster.sight(id, Date.now()), check, Date.now());
    }
  }

  listSoon(): void {
    this.listAtMs = 0;
  }

  /** Begins the inquiries that are due. No poll waits for them, and failed ones are made again. */
  refresh(): void {
    const nowMs = Date.now();
    if (nowMs >= this.listAtMs) void this.list();
    for (const [watched, entry] of this.due(nowMs).slice(0, AT_ONCE - this.asking.size)) {
      this.check(watched, entry).catch((error: unknown) => {
        entry.checkedAtMs = Date.now();
        this.options.log.debug({ collector: entry.id, error: errorText(error) }, 'describe failed');
      });
    }
  }

  /** The most overdue first. */
  private due(nowMs: number): [Watched, Entry][] {
    const due: [Watched, Entry][] = [];
    for (const watched of this.options.groups.values()) {
      for (const entry of watched.supervisor.roster.all()) {
        if (nextCheckAtMs(entry) <= nowMs && !this.asking.has(entry)) due.push([watched, entry]);
      }
    }
    return due.sort(([, a], [, b]) => nextCheckAtMs(a) - nextCheckAtMs(b) || 0);
  }

  private async check({ supervisor }: Watched, entry: Entry): Promise<void> {
    this.asking.add(entry);
    try {
      const check = await this.describe(entry.id, entry.own && entry.state === 'running');
      // The id may have been given to a new collector meanwhile.
      if (supervisor.roster.get(entry.id) === entry) supervisor.checked(entry, check, Date.now());
    } finally {
      this.asking.delete(entry);
    }
  }

  private async describe(id: string, wantsOutcome: boolean): Promise<Check | null> {
    const { client } = this.options;
    const described = await this.inTime(() => describeCollector(client, id));
    if (!described) return null;
    const { running, state, group, parentId, startedAtMs, summary, waiting, status } = described;
    const check = {
      running,
      group,
      startedAtMs,
      summary,
      waiting,
      stopping: state === 'stopping',
      hasParent: parentId !== null,
    };
    if (!wantsOutcome || (status !== 'COMPLETED' && status !== 'FAILED')) return check;
    return { ...check, outcome: status === 'COMPLETED' ? null : await this.failureOf(id) };
  }

  private async failureOf(id: string): Promise<Check['outcome']> {
    try {
      await this.inTime(() => this.options.client.workflow.getHandle(id).result());
      return null;
    } catch (error) {
      if (!(error instanceof WorkflowFailedError)) throw error;
      const code = error.cause instanceof ApplicationFailure ? error.cause.type : undefined;
      return { code: code ?? '', message: errorText(error.cause ?? error) };
    }
  }

  /** Without the list, collectors are still found through Kafka's members and by their ids. */
  private async list(): Promise<void> {
    const { client, taskQueue, groups, configured, log } = this.options;
    this.listAtMs = Date.now() + LIST_EVERY_MS;
    try {
      for (const { id, group } of await this.inTime(() => listCollectors(client, { taskQueue }))) {
        if (group === null) continue;
        if (configured.has(group)) groups.get(group)?.supervisor.roster.sight(id, Date.now());
        else await this.considerLeftover(id, group);
      }
    } catch (error) {
      log.warn({ error: errorText(error) }, 'the observer could not list collectors');
    }
  }

  private async considerLeftover(id: string, group: string): Promise<void> {
    const { client, observer } = this.options;
    const described = await this.inTime(() => describeCollector(client, id));
    if (!described?.running || described.parentId !== observer || described.state === 'stopping')
      return;
    const reason = 'the group is no longer in the configuration';
    this.leftovers.push({ group, kind: 'stop', collectors: [id], reason, lag: null });
  }

  private inTime<Result>(ask: () => Promise<Result>): Promise<Result> {
    return this.options.client.withDeadline(Date.now() + ANSWER_WITHIN_MS, ask);
  }
}

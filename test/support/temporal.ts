import { Client, Connection, type WorkflowHandle, WorkflowNotFoundError } from '@temporalio/client';
import { type Scope, uniqueName } from './scope';

/** A test's view of Temporal. Workflows still running on its task queue are terminated at the end. */
export class TestTemporal {
  #client?: Client;
  #started: WorkflowHandle[] = [];

  constructor(
    scope: Scope,
    readonly address: string,
    readonly taskQueue: string,
    keepWorkflows = false,
  ) {
    scope.defer(() => this.#client?.connection.close());
    if (!keepWorkflows) scope.defer(() => this.#terminateAll());
  }

  get client() {
    this.#client ??= new Client({ connection: Connection.lazy({ address: this.address }) });
    return this.#client;
  }

  async start(type: string, args: unknown[], workflowId = uniqueName(type)) {
    const { taskQueue } = this;
    const handle = await this.client.workflow.start(type, { taskQueue, workflowId, args });
    this.#started.push(handle);
    return handle;
  }

  /** As `temporal workflow start --type collector` would. */
  startCollector(group: string, workflowId?: string) {
    return this.start('collector', [{ group }], workflowId);
  }

  /** The answer to a collector's or an observer's `status` query. */
  status<Status = any>(workflow: WorkflowHandle | string) {
    const id = typeof workflow === 'string' ? workflow : workflow.workflowId;
    return this.client.withDeadline(Date.now() + 10_000, () =>
      this.client.workflow.getHandle(id).query<Status>('status'),
    );
  }

  /** Ids of running workflows on the task queue, sorted. Temporal's list lags by up to a second. */
  async running(type?: string) {
    const query = `TaskQueue = '${this.taskQueue}' AND ExecutionStatus = 'Running'`;
    const ids = new Set<string>();
    for await (const workflow of this.client.workflow.list({ query })) {
      if (type === undefined || workflow.type === type) ids.add(workflow.workflowId);
    }
    return [...ids].sort();
  }

  #terminateAll() {
    return this.client.withDeadline(Date.now() + 20_000, async () => {
      const ids = new Set([...this.#started.map((h) => h.workflowId), ...(await this.running())]);
      for (const id of ids) {
        try {
          await this.client.workflow.getHandle(id).terminate('The test has ended.');
        } catch (error) {
          if (!(error instanceof WorkflowNotFoundError)) throw error;
        }
      }
    });
  }
}

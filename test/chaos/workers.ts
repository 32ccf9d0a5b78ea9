import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { built, type Rig, type TestProcess, waitUntil, within } from '../support';

const STOP_WITHIN_MS = 10_000;
// Beyond `stopWithin`, for a machine that is busy restarting a broker.
const EXIT_ALLOWANCE_MS = 10_000;

/** The worker processes, each in a numbered place that is refilled after a fault. */
export class Workers {
  readonly ledgerFolder: string;
  /** What the workers did that they should not have. */
  readonly problems: string[] = [];
  readonly #places: TestProcess[] = [];
  readonly #all: TestProcess[] = [];
  readonly #configFile: string;

  constructor(
    private readonly rig: Rig,
    readonly count: number,
  ) {
    this.ledgerFolder = rig.folder();
    const module = JSON.stringify(built('dist/test/chaos/groups.js'));
    const groups = `require(${module}).chaosGroups(${JSON.stringify(this.ledgerFolder)})`;
    this.#configFile = rig.configFile(groups, { worker: { stopWithin: STOP_WITHIN_MS } });
  }

  at(place: number) {
    return this.#places[place]!;
  }

  /** Tries again, as a supervisor would, when a worker gives up because a server is down. */
  async start(place: number) {
    const isUp = async () => {
      const node = [process.execPath, '--trace-warnings'];
      const worker = this.rig.workerProcess(this.#configFile, { observer: true, node });
      this.#places[place] = worker;
      this.#all.push(worker);
      await worker.waitForOutput('worker started', { timeoutMs: 120_000 });
      return true;
    };
    await waitUntil(`worker ${place + 1} is up`, isUp, { timeoutMs: 90_000, everyMs: 2000 });
  }

  async stop(place: number) {
    const worker = this.at(place);
    try {
      await within(STOP_WITHIN_MS + EXIT_ALLOWANCE_MS, 'its exit after SIGTERM', worker.stop());
    } catch (error) {
      this.problems.push(`worker ${worker.pid}: ${(error as Error).message}`);
      await worker.kill();
    }
  }

  /** Notes every worker that has ended although no fault is on it, and replaces it. */
  async replaceCrashed() {
    for (const [place, worker] of this.#places.entries()) {
      if (worker.running) continue;
      this.problems.push(`worker ${worker.pid} ended by itself: ${worker.stderr.slice(-1000)}`);
      await this.start(place);
    }
  }

  saveOutput(folder: string) {
    for (const { pid, stdout, stderr } of this.#all) {
      writeFileSync(join(folder, `worker-${pid}.log`), stdout + stderr);
    }
  }
}

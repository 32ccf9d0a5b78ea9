import { Rig } from './rig';
import { within } from './wait';

const CLEANUP_ALLOWANCE_MS = 60_000;

export interface ScenarioOptions {
  timeoutMs?: number;
  /** Keeps it from running beside the file's other scenarios. */
  alone?: boolean;
}

/** A test with a rig of its own, run at once with the file's other scenarios. */
export function scenario(
  name: string,
  body: (t: Rig) => Promise<unknown>,
  { timeoutMs = 180_000, alone = false }: ScenarioOptions = {},
) {
  const run = () => withRig((t) => within(timeoutMs, 'the scenario', body(t)));
  (alone ? test : test.concurrent)(name, run, timeoutMs + CLEANUP_ALLOWANCE_MS);
}

/** Runs `body` with a new rig and cleans up. A failure carries the workers' last output. */
export async function withRig<T>(body: (t: Rig) => Promise<T>, rig = new Rig()) {
  let result: T;
  try {
    result = await body(rig);
  } catch (error) {
    const output = rig.recentOutput();
    await rig.close().catch(() => {});
    if (output) {
      process.stderr.write(`\nOutput before "${String(error).split('\n')[0]}":\n${output}\n\n`);
    }
    throw error;
  }
  await rig.close();
  return result;
}

import { mkdir, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { errorText, MusterError } from '../core/errors';
import { cached, type Progress } from './cache';
import { findOnPath, installFromCondaForge, runProgram, withProgress } from './programs';

// The SDK downloads only as part of starting a server, which also installs its process-wide
// runtime. So it does both in a process of its own, and we keep the download.
const DOWNLOAD_SCRIPT = `
  const [sdk, downloadDir] = process.argv.slice(1);
  require(sdk).TestWorkflowEnvironment
    .createLocal({ server: { executable: { type: 'cached-download', downloadDir } } })
    .then((environment) => environment.teardown())
    .catch((error) => { console.error(error.message); process.exit(1); });`;

/** The `temporal` program: from PATH, else conda-forge, else the SDK's download. */
export async function findTemporal(progress: Progress = () => {}): Promise<string> {
  const onPath = findOnPath('temporal');
  if (onPath) return onPath;
  const failures: string[] = [];
  for (const install of [fromCondaForge, fromSdk]) {
    try {
      return await install(progress);
    } catch (error) {
      failures.push(errorText(error));
    }
  }
  throw new MusterError({
    code: 'MUSTER_DEV_PROGRAM_MISSING',
    message: `\`temporal\` is not on PATH and could not be installed.\n${failures.join('\n')}\n`,
    nextStep:
      'Install the Temporal CLI; or install micromamba, and Muster fetches it from conda-forge; ' +
      'or use a Temporal that already runs, such as the one from `docker compose up`.',
    retryable: true,
  });
}

async function fromCondaForge(progress: Progress): Promise<string> {
  const bin = await installFromCondaForge('temporalio-cli', progress);
  if (!bin) throw new Error('micromamba is not on PATH.');
  return join(bin, 'temporal');
}

async function fromSdk(progress: Progress): Promise<string> {
  const folder = await cached('temporal-cli', async (target) => {
    await mkdir(target);
    const args = ['-e', DOWNLOAD_SCRIPT, require.resolve('@temporalio/testing'), target];
    await withProgress(progress, 'Downloading Temporal', () => runProgram(process.execPath, args));
  });
  const program = (await readdir(folder)).find((name) => name.startsWith('temporal'));
  if (!program) throw new Error(`The SDK's download left no program in ${folder}.`);
  return join(folder, program);
}

import { join } from 'node:path';
import type { Progress } from './cache';
import { choosePort, LOOPBACK } from './ports';
import { LocalServer } from './server';
import { findTemporal } from './temporal-program';
import { temporaryFolder } from './tether';

// The file has to survive a killed server, not a power cut.
const QUICK_FILE = ['--sqlite-pragma=journal_mode=WAL', '--sqlite-pragma=synchronous=OFF'];

export interface LocalTemporalOptions {
  /** @default a free one */
  port?: number;
  /** @default a free one */
  uiPort?: number;
  /** Keep workflows in a file, so that they survive a restart. Slower. @default false */
  persist?: boolean;
  /** Namespaces to create beside `default`. */
  namespaces?: readonly string[];
  /** Server settings by key, as for `--dynamic-config-value`. */
  dynamicConfig?: Record<string, unknown>;
}

export interface LocalTemporal {
  /** `host:port` */
  readonly address: string;
  readonly uiUrl: string;
  readonly server: LocalServer;
  /** Ends the server and deletes its data. */
  stop(): Promise<void>;
}

export async function startTemporal(
  options: LocalTemporalOptions = {},
  progress: Progress = () => {},
): Promise<LocalTemporal> {
  const program = await findTemporal(progress);
  const port = await choosePort(options.port);
  const uiPort = await choosePort(options.uiPort);
  const folder = await temporaryFolder('muster-temporal-');
  const server = new LocalServer({
    name: 'Temporal',
    program,
    args: [
      ...['server', 'start-dev', '--ip', LOOPBACK, '--port', `${port}`, '--ui-port', `${uiPort}`],
      ...(options.persist
        ? ['--db-filename', join(folder.path, 'temporal.db'), ...QUICK_FILE]
        : []),
      ...(options.namespaces ?? []).map((namespace) => `--namespace=${namespace}`),
      ...Object.entries(options.dynamicConfig ?? {}).map(
        ([key, value]) => `--dynamic-config-value=${key}=${JSON.stringify(value)}`,
      ),
    ],
    logFile: join(folder.path, 'temporal.log'),
    readyText: 'Metrics:', // The last line of the banner, which follows a health check.
  });
  const stop = async (): Promise<void> => {
    await server.kill();
    await folder.remove();
  };

  progress('Starting Temporal');
  try {
    await server.start();
  } catch (error) {
    await stop();
    throw error;
  }
  return { address: `${LOOPBACK}:${port}`, uiUrl: `http://${LOOPBACK}:${uiPort}`, server, stop };
}

import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

// No handler runs in a process that gets SIGKILL, but its pipes close. So a shell waits for the end
// of a pipe that only we hold, and then cleans up. Arguments reach it as "$@", never as script text.
const KILL_GROUP_AT_END_OF_PIPE =
  '( read -r _ <&3; kill -s KILL 0 ) >/dev/null 2>&1 & exec "$@" 3<&-';
const REMOVE_AT_END_OF_PIPE = 'read -r _ || { sleep 1; rm -rf -- "$1"; }';

// Windows has no such shell, and ends a Node process's children with it.
const hasShell = process.platform !== 'win32';

export interface TetherOptions {
  cwd?: string;
  env?: NodeJS.ProcessEnv;
  /** Where standard output and error go: pipes, or an open file. */
  output: 'pipe' | number;
  input?: 'pipe' | 'ignore';
}

/**
 * Starts a program that cannot outlive this process, even if either is frozen or killed. It has a
 * process group of its own, so Ctrl-C reaches only us and we can stop things in order.
 */
export function spawnTethered(
  program: string,
  args: readonly string[],
  { cwd, env = process.env, output, input = 'ignore' }: TetherOptions,
): ChildProcess {
  if (!hasShell) return spawn(program, args, { cwd, env, stdio: [input, output, output] });
  const child = spawn('/bin/sh', ['-c', KILL_GROUP_AT_END_OF_PIPE, 'sh', program, ...args], {
    cwd,
    env,
    detached: true,
    stdio: [input, output, output, 'pipe'],
  });
  const tether = child.stdio[3];
  tether?.on('error', () => {});
  child.once('exit', () => tether?.destroy());
  return child;
}

export interface TemporaryFolder {
  readonly path: string;
  remove(): Promise<void>;
}

/** A folder that goes when this process does, however it ends. */
export async function temporaryFolder(prefix: string): Promise<TemporaryFolder> {
  const path = await mkdtemp(join(tmpdir(), prefix));
  const sweeper = hasShell
    ? spawn('/bin/sh', ['-c', REMOVE_AT_END_OF_PIPE, 'sh', path], {
        detached: true,
        stdio: ['pipe', 'ignore', 'ignore'],
      })
    : undefined;
  sweeper?.unref();
  (sweeper?.stdin as Socket | undefined)?.on('error', () => {}).unref();
  return {
    path,
    async remove(): Promise<void> {
      await rm(path, { recursive: true, force: true, maxRetries: 3 });
      sweeper?.stdin.end('\n');
    },
  };
}

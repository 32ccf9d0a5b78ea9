import { spawn, type ChildProcessByStdio } from 'node:child_process';
import type { Writable } from 'node:stream';

/**
 * A worker killed with SIGKILL runs no clean-up, but the kernel closes its pipes. The guardian is
 * a small process that is told the children's process groups over a pipe and ends them when it
 * closes: SIGTERM first, so that a consumer can commit and leave, and SIGKILL two seconds later.
 */
const GUARDIAN_SOURCE = `
const groups = new Set();
const signalAll = (signal) => {
  for (const group of groups) try { process.kill(-group, signal); } catch { groups.delete(group); }
};
require('node:readline').createInterface({ input: process.stdin })
  .on('line', (line) => (line[0] === '+' ? groups.add(+line) : groups.delete(-line)))
  .on('close', () => {
    signalAll('SIGTERM');
    if (groups.size > 0) setTimeout(signalAll, 2000, 'SIGKILL');
  });
`;

type Guardian = ChildProcessByStdio<Writable, null, null>;

// One guardian serves the whole process, and runs only while there is a child to guard.
const guarded = new Set<number>();
let guardian: Guardian | undefined;

/** Starts a process group under guard. Call `release` once the group has ended. */
export function guard<Child extends { pid?: number }>(
  start: () => Child,
): { child: Child; release(): void } {
  // Started before the child, so that only one write lies between its birth and its guarding.
  guardian ??= startGuardian();
  let pid: number | undefined;
  const release = (): void => {
    if (pid !== undefined && guarded.delete(pid)) guardian?.stdin.write(`-${pid}\n`);
    if (guarded.size > 0) return;
    guardian?.stdin.end();
    guardian = undefined;
  };
  try {
    const child = start();
    pid = child.pid;
    if (pid !== undefined) {
      guardian.stdin.write(`+${pid}\n`);
      guarded.add(pid);
    }
    return { child, release };
  } catch (error) {
    release();
    throw error;
  }
}

function startGuardian(): Guardian {
  const started = spawn(process.execPath, ['-e', GUARDIAN_SOURCE], {
    // Its own session: a Ctrl-C or a kill of the worker's process group must not reach it.
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: {},
  });
  started.on('error', () => {
    if (guardian === started) guardian = undefined;
  });
  started.on('exit', (_code, signal) => {
    if (guardian === started) guardian = signal === null ? undefined : startGuardian();
  });
  started.stdin.on('error', () => {}); // The exit handler replaces a guardian that is gone.
  for (const pid of guarded) started.stdin.write(`+${pid}\n`);
  started.unref();
  return started;
}

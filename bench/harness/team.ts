import type { WorkflowHandle } from '@temporalio/client';
import type { Rig } from '../../test/support';
import { type Launch, musterWorker, type Task } from './clients';
import type { Contender, Report } from './contender';
import type { NodeRuntime } from './types';

/** A group whose members, numbered from 0, each have a process that is already running. */
export interface Team {
  join(member: number): Promise<void>;
  stop(member: number): Promise<void>;
  kill(member: number): Promise<void>;
  /** Every handler call so far, in order of time. */
  calls(): Call[];
}

export interface Call extends Pick<Report, 'at' | 'partition' | 'offset'> {
  member: number;
}

export type CreateTeam = (t: Rig, task: Task, size: number) => Promise<Team>;

async function launchAll(launch: Launch, t: Rig, task: Task, size: number): Promise<Contender[]> {
  const processes = await Promise.all(Array.from({ length: size }, () => launch(t, task)));
  await Promise.all(processes.map((process) => process.next('ready')));
  return processes;
}

function callsOf(processes: Contender[], memberOf: (report: Report, index: number) => number) {
  return processes
    .flatMap((process, index) =>
      process.all('record').map((report) => ({ ...report, member: memberOf(report, index) })),
    )
    .sort((a, b) => a.at - b.at);
}

export function peerTeam(launch: Launch): CreateTeam {
  return async (t, task, size) => {
    const processes = await launchAll(launch, t, task, size);
    return {
      join: async (member) => processes[member]!.tell('join'),
      stop: async (member) => processes[member]!.tell('stop'),
      kill: (member) => processes[member]!.kill(),
      calls: () => callsOf(processes, (_, index) => index),
    };
  };
}

export function musterTeam(node: NodeRuntime, options: Pick<Task, 'tuned'>): CreateTeam {
  return async (t, task, size) => {
    const workers = await launchAll(musterWorker(node), t, { ...task, ...options }, size);
    const idOf = (member: number): string => `${task.group}-${member}`;
    const collectors = new Map<number, WorkflowHandle>();
    return {
      async join(member) {
        collectors.set(member, await t.temporal.startCollector(task.group, idOf(member)));
      },
      stop: (member) => collectors.get(member)!.signal('stop'),
      kill(member) {
        const seats = (worker: Contender) =>
          worker.all('record').at(-1)?.collector === idOf(member);
        return workers.find(seats)!.kill();
      },
      calls: () => callsOf(workers, ({ collector }) => Number(collector!.split('-').at(-1))),
    };
  };
}

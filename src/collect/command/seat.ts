import type { Seat, SeatOptions } from '../seat';
import { Job } from './job';

/** The seat of a `command` group: a child process in place of a member of our own. */
export function openCommandSeat(options: SeatOptions): Seat {
  const job = new Job(options);
  const kill = new AbortController();
  let stop: AbortController | undefined;
  let running = Promise.resolve();
  let ended = false;

  function start(): void {
    if (ended || stop) return;
    const { signal } = (stop = new AbortController());
    // Chained, so that a quick resume waits for the child that the pause is still stopping.
    running = running.then(async () => {
      const end = await job.run({ stop: signal, kill: kill.signal });
      if (!end || ended) return;
      ended = true;
      options.onEvent(end);
    });
  }

  function halt(): Promise<void> {
    stop?.abort();
    stop = undefined;
    return running;
  }

  function leave(): Promise<void> {
    ended = true;
    return halt();
  }

  if (!options.paused) start();
  return {
    pause: halt,
    resume: start,
    spread() {}, // The job's own client does the assigning.
    leave,
    abort() {
      void leave();
      kill.abort();
    },
    summary: () => ({ handled: 0, troubles: job.trouble ? [job.trouble] : [], unflushed: [] }),
  };
}

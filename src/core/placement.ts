import type { WorkerLoad } from './worker-load';

export interface Move {
  /** A `groupTag`. */
  group: string;
  from: string;
  to: string;
  reason: string;
}

/** The workers with room, best first: fewest of this group, then fewest in all, then as given. */
export function rankWorkers(workers: readonly WorkerLoad[], group: string): WorkerLoad[] {
  return workers
    .filter(hasRoom)
    .sort((a, b) => atMost(a, group) - atMost(b, group) || a.total - b.total);
}

export function withCollectors(worker: WorkerLoad, group: string, change: number): WorkerLoad {
  return {
    ...worker,
    room: worker.room === null ? null : worker.room - change,
    total: worker.total + change,
    groups: { ...worker.groups, [group]: (worker.groups[group] ?? 0) + change },
  };
}

/**
 * Moves that bring every group, and the totals, to within one collector between workers. Each
 * worker makes the same plan from the same notices and carries out its own part.
 */
export function planMoves(
  loads: readonly WorkerLoad[],
  { limit, isAllowed }: { limit: number; isAllowed(move: Move): boolean },
): Move[] {
  let workers = [...loads].sort((a, b) => (a.queue < b.queue ? -1 : 1));
  const moves: Move[] = [];
  while (moves.length < limit) {
    const move = nextMove(workers, isAllowed);
    if (!move) break;
    moves.push(move);
    workers = workers.map((worker) => {
      if (worker.queue === move.from) return withCollectors(worker, move.group, -1);
      return worker.queue === move.to ? withCollectors(worker, move.group, 1) : worker;
    });
  }
  return moves;
}

// It ends: a move either evens a group out, or evens the totals and leaves its group no worse.
function nextMove(workers: WorkerLoad[], isAllowed: (move: Move) => boolean): Move | undefined {
  let best: { move: Move; groupGap: number; totalGap: number } | undefined;
  for (const from of workers) {
    for (const to of workers.filter((worker) => worker !== from && hasRoom(worker))) {
      const totalGap = from.total - to.total;
      for (const [group, count] of Object.entries(from.groups)) {
        const groupGap = count - atMost(to, group);
        // Two workers that both list only some of their groups must still even out their totals.
        const likelyGap = count - (to.groups[group] ?? Math.max(0, to.unlisted - from.unlisted));
        if (groupGap < 2 && (totalGap < 2 || likelyGap < 1)) continue;
        if (best && (groupGap - best.groupGap || totalGap - best.totalGap) <= 0) continue;
        const reason =
          groupGap >= 2
            ? `it has ${groupGap} fewer collectors of this group`
            : `it has ${totalGap} fewer collectors`;
        const move = { group, from: from.queue, to: to.queue, reason };
        if (isAllowed(move)) best = { move, groupGap, totalGap };
      }
    }
  }
  return best?.move;
}

function hasRoom({ room }: WorkerLoad): boolean {
  return room === null || room > 0;
}

function atMost(worker: WorkerLoad, group: string): number {
  return worker.groups[group] ?? worker.unlisted;
}

/** Temporal refuses a poller identity of more than 1,000 bytes. */
const MAX_NOTICE_BYTES = 950;
const NOTICE_VERSION = 1;

/** What a worker tells the others about itself. */
export interface WorkerLoad {
  /** Its own task queue. */
  queue: string;
  /** How many more collectors it takes; `null` is no limit. */
  room: number | null;
  /** Its collectors that could run elsewhere. */
  total: number;
  /** Those by `groupTag`, perhaps only for its largest groups. */
  groups: Record<string, number>;
  /** The most it has of any group that `groups` leaves out. */
  unlisted: number;
}

/** Stands for a group's name in a notice (FNV-1a). Groups that collide are spread as one. */
export function groupTag(group: string): string {
  let hash = 0x811c9dc5;
  for (let index = 0; index < group.length; index++) {
    hash = Math.imul(hash ^ group.charCodeAt(index), 0x01000193);
  }
  return (hash >>> 8).toString(36);
}

/** `groups` has one entry for each collector. */
export function workerLoad(queue: string, room: number | null, groups: string[]): WorkerLoad {
  const counts = new Map<string, number>();
  for (const tag of groups.map(groupTag)) counts.set(tag, (counts.get(tag) ?? 0) + 1);
  return { queue, room, total: groups.length, groups: Object.fromEntries(counts), unlisted: 0 };
}

/** The load as text that fits a poller identity. Of one worker's notices the highest serial holds. */
export function encodeNotice(load: WorkerLoad, serial: number): string {
  const largestFirst = Object.entries(load.groups).sort(
    ([tagA, a], [tagB, b]) => b - a || (tagA < tagB ? -1 : 1),
  );
  const entries = largestFirst.map(([tag, count]) => `${tag}:${count}`);
  const notice = (listed: number): string =>
    JSON.stringify([
      NOTICE_VERSION,
      serial,
      load.queue,
      load.room,
      load.total,
      largestFirst[listed]?.[1] ?? 0,
      entries.slice(0, listed).join(' '),
    ]);
  let spareBytes = MAX_NOTICE_BYTES - new TextEncoder().encode(notice(0)).length;
  const firstTooMany = entries.findIndex((entry) => (spareBytes -= entry.length + 1) < 0);
  return notice(firstTooMany < 0 ? entries.length : firstTooMany);
}

/** `null` for anything that is not a notice of this version. */
export function decodeNotice(text: string): { serial: number; load: WorkerLoad } | null {
  try {
    const [version, serial, queue, room, total, unlisted, listed] = JSON.parse(text) as Notice;
    if (version !== NOTICE_VERSION || typeof queue !== 'string') return null;
    const entries = listed.split(' ').filter(Boolean);
    const groups = Object.fromEntries(
      entries.map((entry) => entry.split(':')).map(([tag, count]) => [String(tag), Number(count)]),
    );
    return { serial, load: { queue, room, total, groups, unlisted } };
  } catch {
    return null;
  }
}

type Notice = [number, number, unknown, number | null, number, number, string];

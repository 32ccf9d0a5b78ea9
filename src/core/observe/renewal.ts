import type { GroupReading } from '../reading';

/** For a group first seen empty: how long it has been so cannot be read from Kafka. */
const FIRST_RENEWAL_WITHIN_MS = 3_600_000;

/**
 * Kafka deletes a group's offsets once it has been empty for the retention time, however often
 * they are committed again. Only a member restarts that clock.
 */
export class Renewal {
  private hadMembers = false;

  /** `jitter`, from 0 to 1, keeps groups that fell asleep together from waking together. */
  constructor(
    public atMs: number | undefined,
    private readonly jitter: number,
  ) {}

  isDue({ members, partitions }: GroupReading, retentionMs: number, nowMs: number): boolean {
    if (members.length > 0) {
      this.hadMembers = true;
      this.atMs = undefined;
      return false;
    }
    if (partitions.every(({ committed }) => committed === null)) return false;
    const periodMs = Math.min(
      retentionMs / 2,
      this.hadMembers ? Infinity : FIRST_RENEWAL_WITHIN_MS,
    );
    if (this.atMs === undefined || this.atMs > nowMs + retentionMs / 2) {
      this.atMs = nowMs + Math.round(periodMs * (1 - this.jitter / 5));
    }
    return nowMs >= this.atMs;
  }
}

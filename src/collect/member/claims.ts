import { without } from '../../core/assign/candidates';
import { partitionKey, type TopicPartition } from '../../core/partitions';
import type { Committer } from './committer';
import { HeldClaim } from './held-claim';
import type { Claim, Collecting } from './ownership';

/**
 * The partitions that a member claims. One that it gives up stays claimed until its last commit
 * is acknowledged, which is why the next owner repeats nothing.
 */
export class Claims {
  private readonly byKey = new Map<string, HeldClaim>();
  private readonly stopping = new Set<Promise<void>>();
  private readonly releases = new Set<Promise<void>>();

  constructor(
    private readonly collecting: Collecting,
    private readonly committer: Committer,
    private readonly onReleased: () => void,
  ) {}

  all(): HeldClaim[] {
    return [...this.byKey.values()];
  }

  kept(): HeldClaim[] {
    return this.all().filter(({ stage }) => stage === 'collecting');
  }

  releasing(): HeldClaim[] {
    return this.all().filter(({ stage }) => stage !== 'collecting');
  }

  stands(claim: Claim): boolean {
    return this.byKey.get(partitionKey(claim)) === claim;
  }

  /** Starts to release what is not in `partitions`, and to collect what is new. */
  become(partitions: readonly TopicPartition[]): void {
    const surplus = without(this.kept(), partitions);
    if (surplus.length > 0) void track(this.releases, this.release(surplus));

    const gained: HeldClaim[] = [];
    for (const partition of partitions) {
      const key = partitionKey(partition);
      if (this.byKey.has(key)) continue;
      const claim = new HeldClaim(partition, (advanced) => this.committer.advanced(advanced));
      this.byKey.set(key, claim);
      gained.push(claim);
    }
    if (gained.length > 0) this.collecting.assign(gained);
  }

  /** Ends every claim at once, with no commit. */
  lose(): void {
    const unfinished = this.all().filter(({ stage }) => stage !== 'committing');
    for (const claim of this.byKey.values()) claim.stage = 'ended';
    this.byKey.clear();
    this.committer.forget();
    if (unfinished.length > 0) void track(this.stopping, this.collecting.lose(unfinished));
  }

  /** No handler or callback runs any longer for what was given up. */
  async stopped(): Promise<void> {
    await Promise.all(this.stopping);
  }

  /** What was given up is also committed, and no longer claimed. */
  async released(): Promise<void> {
    await Promise.all(this.releases);
  }

  private async release(claims: readonly HeldClaim[]): Promise<void> {
    const enter = (stage: HeldClaim['stage']): boolean => {
      const standing = claims.filter((claim) => this.stands(claim));
      for (const claim of standing) claim.stage = stage;
      return standing.length > 0;
    };
    enter('revoking');
    await track(this.stopping, this.collecting.revoke(claims));
    if (!enter('committing')) return;
    await this.committer.settle(claims);
    if (!enter('ended')) return;
    for (const claim of claims) this.byKey.delete(partitionKey(claim));
    this.onReleased();
  }
}

async function track(pending: Set<Promise<void>>, work: Promise<void>): Promise<void> {
  pending.add(work);
  await work;
  pending.delete(work);
}

import { assign, type Plan, type Share } from '../../core/assign/assign';
import { NO_GENERATION, type Candidate } from '../../core/assign/candidates';
import { findLagging, shouldSpread } from '../../core/assign/spread';
import { decodeMemberMetadata, encodeLeaderNote } from '../../core/member-metadata';
import { partitionKey } from '../../core/partitions';
import { decodeSubscription, encodeAssignment } from '../../kafka/group/consumer-protocol';
import type { Joined, SyncRequest } from '../../kafka/types';
import { readGroups } from '../observe/read-groups';
import type { SeatOptions } from '../seat';
import type { Timers } from './timers';
import { OWN_PROTOCOL } from './protocols';
import { LOOK_UP_WITHIN_MS, type PartitionCounts, type Topics } from './topics';

export interface Decision {
  assignments: SyncRequest['assignments'];
  partitionCounts: PartitionCounts;
}

/** The leader's part of a round. What Kafka does not tell it in time, it does without. */
export async function lead(
  joined: Joined,
  options: SeatOptions,
  { topics, timers }: { topics: Topics; timers: Timers },
): Promise<Decision> {
  const { group, log } = options;
  const members = joined.members.map(toCandidate);
  const partitionCounts = countsFromClaims(members);
  const [counted, lag] = await Promise.all([
    timers.within(LOOK_UP_WITHIN_MS, topics.count([...partitionCounts.keys()])),
    shouldSpread(members) ? timers.within(LOOK_UP_WITHIN_MS, readLag(options)) : undefined,
  ]);
  for (const [topic, count] of counted ?? []) partitionCounts.set(topic, count);

  const lagging = lag ? findLagging(members, lag) : new Set<string>();
  const plan = assign({ members, partitionCounts, copartitioned: group.copartitioned, lagging });
  log.debug({ generation: joined.generation }, `Assigned ${plan.reason}.`);

  // Kafka will not move a group to its newer protocol while an assignment carries user data.
  const isWorthANote = (share: Share): boolean =>
    !group.mixedGroup || plan.handoverPending || share.superseded;
  const assignments = [...plan.shares].map(([memberId, share]) => {
    const hasNote = joined.protocol === OWN_PROTOCOL && isWorthANote(share);
    const userData = hasNote ? noteFor(share, plan) : null;
    return { memberId, assignment: encodeAssignment({ partitions: share.partitions, userData }) };
  });
  return { assignments, partitionCounts };
}

function toCandidate({ memberId, metadata }: Joined['members'][number]): Candidate {
  const subscription = decodeSubscription(metadata);
  return {
    memberId,
    topics: subscription?.topics ?? [],
    owned: subscription?.owned ?? [],
    generation: subscription?.generation ?? NO_GENERATION,
    metadata: decodeMemberMetadata(subscription?.userData ?? null),
  };
}

/** For a topic that cannot be looked up: what is being collected goes on being collected. */
function countsFromClaims(members: readonly Candidate[]): PartitionCounts {
  const counts = new Map(members.flatMap(({ topics }) => topics.map((topic) => [topic, 0])));
  for (const { owned, metadata } of members) {
    for (const { topic, partition } of [...owned, ...(metadata?.promised ?? [])]) {
      const count = counts.get(topic);
      if (count !== undefined && partition >= count) counts.set(topic, partition + 1);
    }
  }
  return counts;
}

async function readLag({ kafka, group }: SeatOptions): Promise<Map<string, number>> {
  const [reading] = await readGroups(kafka, [group]);
  return new Map(reading?.partitions.map((each) => [partitionKey(each), each.lag ?? 0]));
}

function noteFor({ promised, superseded }: Share, { handoverPending, shares }: Plan): Buffer {
  return encodeLeaderNote({ promised, superseded, handoverPending, members: shares.size });
}

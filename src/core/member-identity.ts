import { decodeMemberMetadata } from './member-metadata';
import type { TopicPartition } from './partitions';
import type { SeatIdentity } from './seat';

const CLIENT_ID_PREFIX = 'muster:';

/** A member as DescribeGroups shows it. During a rebalance only its ids are shown. */
export interface DescribedMember {
  memberId: string;
  clientId: string;
  subscription: { userData: Uint8Array | null } | null;
  assignment: { partitions: readonly TopicPartition[] };
}

export interface RecognisedMember {
  memberId: string;
  clientId: string;
  /** The collector's workflow id, known even during a rebalance; `null` for any other client. */
  collector: string | null;
  /** `null` for any other client, during a rebalance, and where the broker assigns. */
  identity: SeatIdentity | null;
  /** Empty for a stand-by, and for every member during a rebalance. */
  partitions: readonly TopicPartition[];
}

/** The client id a collector joins with: the one field that a rebalancing group still shows. */
export function memberClientId(collector: string): string {
  return CLIENT_ID_PREFIX + collector;
}

/** Never throws: what another client wrote may be anything. */
export function recogniseMember(member: DescribedMember): RecognisedMember {
  const { memberId, clientId, subscription, assignment } = member;
  const identity = decodeMemberMetadata(subscription?.userData ?? null)?.identity ?? null;
  const named = clientId.startsWith(CLIENT_ID_PREFIX)
    ? clientId.slice(CLIENT_ID_PREFIX.length)
    : null;
  const collector = identity?.collector ?? named;
  return { memberId, clientId, collector, identity, partitions: assignment.partitions };
}

import type { Group } from '../../config/resolved';
import { MusterError } from '../../core/errors';
import type { KafkaError } from '../../kafka/errors';

export const OWN_PROTOCOL = 'muster';

/**
 * The assignors of the Java client, librdkafka and kafkajs. The name only settles whom a member
 * can share a group with: whichever member leads assigns in its own way.
 */
const OTHER_PROTOCOLS = ['cooperative-sticky', 'range', 'roundrobin', 'RoundRobinAssigner'];

export function protocolsOf({ mixedGroup }: Group): string[] {
  return mixedGroup ? [OWN_PROTOCOL, ...OTHER_PROTOCOLS] : [OWN_PROTOCOL];
}

/** The error for a refused join that no retry can cure, if it is one. */
export function fatalJoinError(group: Group, error: KafkaError): MusterError | undefined {
  if (error.kind === 'INVALID_SESSION_TIMEOUT' || error.kind === 'INVALID_GROUP_ID') return error;
  if (error.kind !== 'INCONSISTENT_GROUP_PROTOCOL') return undefined;
  const offered = protocolsOf(group).join(', ');
  return new MusterError({
    code: 'MUSTER_GROUP_PROTOCOL_MISMATCH',
    message: `Group "${group.name}" has members that share no assignment protocol with this collector, which offers ${offered}.`,
    nextStep: group.mixedGroup
      ? 'mixedGroup covers only those: give the other members one of them, or use another group id.'
      : 'Set mixedGroup: true to share the group with other Kafka clients, or stop them first.',
    retryable: false,
    cause: error,
  });
}

import { partitionKey } from '../../core/partitions';
import type { Cluster } from '../cluster/cluster';
import { asKafkaError, closedError, KafkaError } from '../errors';
import type { Connection } from '../network/connection';
import type { GroupSession, SessionOptions } from '../types';
import type { Lane, Request } from '../wire/request';
import { heartbeat, joinGroup, leaveGroup, syncGroup } from './membership-requests';
import { offsetCommit } from './offsets';

// All members on a worker share these. A commit waits for replication, so it may not queue
// ahead of a heartbeat, and many must be able to wait at once.
const HEARTBEATS: Lane = { name: 'heartbeats', connections: 8 };
const COMMITS: Lane = { name: 'commits', connections: 32 };

export function openGroupSession(
  { brokers, coordinators }: Cluster,
  { group, clientId, requestTimeoutMs = 10_000 }: SessionOptions,
): GroupSession {
  const pending = new Set<(closed: KafkaError) => void>();
  let own: { broker: number; connection: Connection } | undefined;
  let blockingTimeoutMs = requestTimeoutMs;
  let closed = false;

  function attempt<Value>(send: (broker: number) => Promise<Value>): Promise<Value | KafkaError> {
    if (closed) return Promise.resolve(closedError());
    return new Promise((resolve) => {
      pending.add(resolve);
      void coordinators
        .use({ type: 'group', key: group }, (broker) => {
          if (closed) throw closedError();
          abandonIfMoved(broker);
          return send(broker);
        })
        .catch(asKafkaError)
        .then((answer) => {
          pending.delete(resolve);
          resolve(answer);
        });
    });
  }

  /** A join that waits at a frozen coordinator would otherwise wait out the rebalance timeout. */
  function abandonIfMoved(broker: number): void {
    if (!own || own.broker === broker) return;
    own.connection.close(new KafkaError('NOT_COORDINATOR', `Group "${group}" has moved.`));
    own = undefined;
  }

  function shared<Value>(request: Request<Value>, lane: Lane): Promise<Value | KafkaError> {
    const timed = { ...request, timeoutMs: requestTimeoutMs };
    return attempt((broker) => brokers.send(broker, timed, lane));
  }

  function blocking<Value>(request: Request<Value>): Promise<Value | KafkaError> {
    return attempt((broker) => {
      if (!own || own.connection.failure) {
        own = { broker, connection: brokers.pool(broker).connect(clientId) };
      }
      return own.connection.send({ ...request, timeoutMs: blockingTimeoutMs });
    });
  }

  return {
    join(request) {
      blockingTimeoutMs = Math.min(request.rebalanceTimeoutMs + requestTimeoutMs, 2 ** 31 - 1);
      return blocking(joinGroup(group, request));
    },
    sync: (request) => blocking(syncGroup(group, request)),
    heartbeat: (member) => shared(heartbeat(group, member), HEARTBEATS),
    leave: (memberId) => shared(leaveGroup(group, memberId), COMMITS),
    async commit(member, offsets) {
      const answer = await shared(offsetCommit(group, member, offsets), COMMITS);
      if (!(answer instanceof KafkaError)) return answer;
      return new Map(offsets.map((offset) => [partitionKey(offset), answer]));
    },
    close() {
      closed = true;
      own?.connection.close();
      for (const resolve of pending) resolve(closedError());
      pending.clear();
    },
  };
}

import { brokerError } from '../errors';
import type { Joined, JoinRequest, MemberIdGiven, Membership, SyncRequest } from '../types';
import { kindOfCode } from '../wire/error-codes';
import type { Reader } from '../wire/reader';
import type { Request } from '../wire/request';

/** Collectors are never static members. */
const NO_INSTANCE_ID = null;

export function joinGroup(group: string, join: JoinRequest): Request<Joined | MemberIdGiven> {
  return {
    api: { name: 'JoinGroup', key: 11, version: 6, flexible: true },
    write(body) {
      body.string(group).int32(join.sessionTimeoutMs).int32(join.rebalanceTimeoutMs);
      body.string(join.memberId).string(NO_INSTANCE_ID).string('consumer');
      body.structs(join.protocols, ({ name, metadata }) => body.string(name).bytes(metadata));
    },
    read(body) {
      const code = readCode(body);
      const generation = body.int32();
      const [protocol, leaderId, memberId] = [body.string(), body.string(), body.string()];
      if (kindOfCode(code) === 'MEMBER_ID_REQUIRED') return { kind: 'memberIdGiven', memberId };
      check(code, `let a member join group "${group}"`);
      const members = body.structs(() => {
        const id = body.string();
        body.string(); // Instance id.
        return { memberId: id, metadata: body.bytes() };
      });
      return { kind: 'joined', generation, protocol, leaderId, memberId, members };
    },
  };
}

export function syncGroup(group: string, sync: SyncRequest): Request<Buffer> {
  return {
    api: { name: 'SyncGroup', key: 14, version: 4, flexible: true },
    write(body) {
      body.string(group).int32(sync.generation).string(sync.memberId).string(NO_INSTANCE_ID);
      body.structs(sync.assignments, ({ memberId, assignment }) =>
        body.string(memberId).bytes(assignment),
      );
    },
    read(body) {
      check(readCode(body), `sync group "${group}"`);
      return body.bytes();
    },
  };
}

export function heartbeat(group: string, { generation, memberId }: Membership): Request<undefined> {
  return {
    api: { name: 'Heartbeat', key: 12, version: 4, flexible: true },
    write: (body) => body.string(group).int32(generation).string(memberId).string(NO_INSTANCE_ID),
    read: (body) => check(readCode(body), `take a heartbeat for group "${group}"`),
  };
}

export function leaveGroup(group: string, memberId: string): Request<undefined> {
  return {
    api: { name: 'LeaveGroup', key: 13, version: 4, flexible: true },
    write: (body) =>
      body.string(group).structs([memberId], (id) => body.string(id).string(NO_INSTANCE_ID)),
    read(body) {
      const action = `remove a member from group "${group}"`;
      check(readCode(body), action);
      body.structs(() => {
        body.string(); // Member id.
        body.string(); // Instance id.
        check(body.int16(), action);
      });
      return undefined;
    },
  };
}

/** Each of these responses starts with a throttle time and an error code. */
function readCode(body: Reader): number {
  return body.skip(4).int16();
}

function check(code: number, action: string): undefined {
  if (code !== 0) throw brokerError(code, action);
}

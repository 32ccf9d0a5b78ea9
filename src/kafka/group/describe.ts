import type { Cluster } from '../cluster/cluster';
import { brokerError, KafkaError } from '../errors';
import type { Answers, GroupDescription, MemberDescription } from '../types';
import type { Reader } from '../wire/reader';
import type { Request } from '../wire/request';
import { decodeAssignment, decodeSubscription } from './consumer-protocol';

interface ClassicGroup {
  description: GroupDescription;
  /** Kafka's bit field. Only meaningful if asked for. */
  operations: number;
}

export async function describeGroups(
  cluster: Cluster,
  groups: readonly string[],
): Promise<Answers<GroupDescription>> {
  const answers: Answers<GroupDescription> = new Map();
  const dead: string[] = [];
  for (const [group, answer] of await describeClassicGroups(cluster, groups, false)) {
    answers.set(group, answer instanceof KafkaError ? answer : answer.description);
    if (!(answer instanceof KafkaError) && answer.description.state === 'Dead') dead.push(group);
  }
  // DescribeGroups calls a group on the newer protocol dead, however many members it has.
  const newer = await cluster.coordinators.askGroups(dead, {
    keyOf: (group) => group,
    ask: (broker, own) => cluster.brokers.send(broker, consumerGroupDescribe(own)),
  });
  for (const [group, answer] of newer) {
    const kind = answer instanceof KafkaError ? answer.kind : undefined;
    if (kind !== 'GROUP_ID_NOT_FOUND' && kind !== 'UNSUPPORTED_VERSION') answers.set(group, answer);
  }
  return answers;
}

export function describeClassicGroups(
  cluster: Cluster,
  groups: readonly string[],
  withOperations: boolean,
): Promise<Answers<ClassicGroup>> {
  return cluster.coordinators.askGroups(groups, {
    keyOf: (group) => group,
    ask: (broker, own) => cluster.brokers.send(broker, classicDescribe(own, withOperations)),
  });
}

function classicDescribe(
  groups: string[],
  withOperations: boolean,
): Request<Answers<ClassicGroup>> {
  return {
    api: { name: 'DescribeGroups', key: 15, version: 5, flexible: true },
    write: (body) => body.array(groups, (group) => body.string(group)).boolean(withOperations),
    read(body) {
      body.skip(4); // Throttle time.
      const answers: Answers<ClassicGroup> = new Map();
      body.structs(() => {
        const [code, group, state] = [body.int16(), body.string(), body.string()];
        body.string(); // Protocol type.
        const protocol = body.string();
        const members = body.structs(() => readClassicMember(body));
        const description = { group, type: 'classic' as const, state, protocol, members };
        const operations = body.int32();
        answers.set(group, code === 0 ? { description, operations } : describeError(code, group));
      });
      return answers;
    },
  };
}

function readClassicMember(body: Reader): MemberDescription {
  const memberId = body.string();
  body.string(); // Instance id.
  return {
    memberId,
    clientId: body.string(),
    clientHost: body.string(),
    // Copies, so that what is kept of one member does not hold on to the whole response.
    subscription: decodeSubscription(Buffer.from(body.bytes())),
    assignment: decodeAssignment(Buffer.from(body.bytes())),
  };
}

function consumerGroupDescribe(groups: string[]): Request<Answers<GroupDescription>> {
  return {
    api: { name: 'ConsumerGroupDescribe', key: 69, version: 0, flexible: true },
    write: (body) => body.array(groups, (group) => body.string(group)).boolean(false),
    read(body) {
      body.skip(4); // Throttle time.
      const answers: Answers<GroupDescription> = new Map();
      body.structs(() => {
        const code = body.int16();
        body.string(); // The code's text.
        const [group, state] = [body.string(), body.string()];
        const protocol = body.skip(8).string(); // After the group's and the assignment's epochs.
        const members = body.structs(() => readConsumerMember(body));
        body.skip(4); // Operations.
        const description = { group, type: 'consumer' as const, state, protocol, members };
        answers.set(group, code === 0 ? description : describeError(code, group));
      });
      return answers;
    },
  };
}

function readConsumerMember(body: Reader): MemberDescription {
  const memberId = body.string();
  body.string(); // Instance id.
  body.string(); // Rack.
  const [generation, clientId, clientHost] = [body.int32(), body.string(), body.string()];
  const topics = body.array(() => body.string());
  body.string(); // Subscribed pattern.
  const partitions = readConsumerAssignment(body);
  readConsumerAssignment(body); // The target, which the member may not have reached.
  return {
    memberId,
    clientId,
    clientHost,
    subscription: { topics, userData: null, owned: partitions, generation },
    assignment: { partitions, userData: null },
  };
}

function readConsumerAssignment(body: Reader): MemberDescription['assignment']['partitions'] {
  const topics = body.structs(() => {
    const topic = body.skip(16).string(); // After its id.
    return body.array(() => ({ topic, partition: body.int32() }));
  });
  body.tags();
  return topics.flat();
}

function describeError(code: number, group: string): KafkaError {
  return brokerError(code, `describe group "${group}"`);
}

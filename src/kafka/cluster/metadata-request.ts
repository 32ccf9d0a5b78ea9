import { brokerError, KafkaError } from '../errors';
import type { Answers, ClusterInfo, PartitionInfo, TopicInfo } from '../types';
import type { Reader } from '../wire/reader';
import type { Request } from '../wire/request';
import { kindOfCode } from '../wire/error-codes';

const NO_TOPIC_ID = 'A'.repeat(22);

export interface MetadataResponse extends ClusterInfo {
  controller: number;
  topics: Answers<TopicInfo>;
  /** By topic, Kafka's bit field of operations. Only meaningful if asked for. */
  operations: Map<string, number>;
}

/** `null` asks for every topic. */
export function metadataRequest(
  names: readonly string[] | null,
  withOperations = false,
): Request<MetadataResponse> {
  return {
    api: { name: 'Metadata', key: 3, version: 12, flexible: true },
    write(body) {
      const allowTopicCreation = false;
      body.structs(names, (name) => body.uuid(NO_TOPIC_ID).string(name));
      body.boolean(allowTopicCreation).boolean(withOperations);
    },
    read(body) {
      body.skip(4); // Throttle time.
      const brokers = body.structs(() => {
        const broker = { id: body.int32(), host: body.string(), port: body.int32() };
        body.string(); // Rack.
        return broker;
      });
      const id = body.nullableString();
      const controller = body.int32();
      const operations = new Map<string, number>();
      const topics = body.structs(() => {
        const code = body.int16();
        const topic = readTopic(body);
        operations.set(topic.name, body.int32());
        return [topic.name, code === 0 ? topic : topicError(code, topic.name)] as const;
      });
      return { id, brokers, controller, operations, topics: new Map(topics) };
    },
  };
}

function readTopic(body: Reader): TopicInfo {
  const topic = { name: body.string(), id: body.uuid(), internal: body.boolean() };
  const partitions = body.structs(() => readPartition(body));
  return { ...topic, partitions: partitions.sort((a, b) => a.partition - b.partition) };
}

function readPartition(body: Reader): PartitionInfo {
  body.skip(2); // Its error code says no more than its leader does.
  const partition = body.int32();
  const leader = body.int32();
  const leaderEpoch = body.int32();
  // Replicas, those in sync and those offline.
  for (let list = 0; list < 3; list++) body.array(() => body.skip(4));
  return { partition, leader: leader < 0 ? null : leader, leaderEpoch };
}

function topicError(code: number, name: string): KafkaError {
  return kindOfCode(code) === 'UNKNOWN_TOPIC_OR_PARTITION'
    ? new KafkaError('UNKNOWN_TOPIC_OR_PARTITION', `Topic "${name}" does not exist.`)
    : brokerError(code, `describe topic "${name}"`);
}

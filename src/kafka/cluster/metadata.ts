import { partitionKey, type TopicPartition } from '../../core/partitions';
import { KafkaError, missingAnswer } from '../errors';
import type { Brokers } from '../network/brokers';
import type { Answers, ClusterInfo, Freshness, TopicInfo } from '../types';
import { coalesced } from './answers';
import { metadataRequest, type MetadataResponse } from './metadata-request';

const DEFAULT_MAX_AGE_MS = 5000;
/** A broker says when it no longer leads, so leaders can be trusted for long. */
const LEADER_MAX_AGE_MS = 300_000;

export interface Leader {
  broker: number;
  epoch: number;
}

/** Topics and their leaders, cached for the whole worker. Failures are never cached. */
export class Metadata {
  private readonly cache = new Map<string, { topic: TopicInfo; askedAtMs: number }>();
  private listing: { topics: Promise<TopicInfo[]>; askedAtMs: number } | undefined;
  private readonly lookUp = coalesced(async (names) => (await this.ask(names)).topics);

  constructor(private readonly brokers: Brokers) {}

  async describeCluster(): Promise<ClusterInfo> {
    const { id, brokers } = await this.ask([]);
    return { id, brokers };
  }

  async topics(
    names: readonly string[],
    { maxAgeMs = DEFAULT_MAX_AGE_MS }: Freshness = {},
  ): Promise<Answers<TopicInfo>> {
    const oldestMs = performance.now() - maxAgeMs;
    const cached = names.map((name) => {
      const entry = this.cache.get(name);
      return entry && entry.askedAtMs > oldestMs ? entry.topic : undefined;
    });
    const missing = names.filter((_, index) => !cached[index]);
    const found = missing.length > 0 ? await this.lookUp(missing) : undefined;
    return new Map(
      names.map((name, index) => [name, cached[index] ?? found?.get(name) ?? missingAnswer()]),
    );
  }

  allTopics({ maxAgeMs = DEFAULT_MAX_AGE_MS }: Freshness = {}): Promise<TopicInfo[]> {
    const nowMs = performance.now();
    if (this.listing && this.listing.askedAtMs > nowMs - maxAgeMs) return this.listing.topics;
    const topics = this.ask(null).then((response) =>
      [...response.topics.values()].filter((topic) => !(topic instanceof KafkaError)),
    ) as Promise<TopicInfo[]>;
    this.listing = { topics, askedAtMs: nowMs };
    topics.catch(() => (this.listing = undefined));
    return topics;
  }

  /** Broker ids by `partitionKey`. */
  async leaders(partitions: readonly TopicPartition[]): Promise<Answers<number>> {
    for (const { topic, partition } of partitions) {
      const known = this.cache.get(topic)?.topic.partitions[partition];
      if (!known || known.leader === null) this.forget(topic);
    }
    const names = [...new Set(partitions.map(({ topic }) => topic))];
    const topics = await this.topics(names, { maxAgeMs: LEADER_MAX_AGE_MS });
    const leaders: Answers<number> = new Map();
    for (const partition of partitions) {
      const leader = leaderIn(topics.get(partition.topic), partition.partition);
      leaders.set(partitionKey(partition), leader instanceof KafkaError ? leader : leader.broker);
    }
    return leaders;
  }

  async leaderOf(partition: TopicPartition): Promise<number | KafkaError> {
    return (await this.leaders([partition])).get(partitionKey(partition)) ?? missingAnswer();
  }

  forget(name: string): void {
    this.cache.delete(name);
  }

  /** Always asks a broker, and keeps what it learns. */
  async ask(names: readonly string[] | null, withOperations = false): Promise<MetadataResponse> {
    const askedAtMs = performance.now();
    const response = await this.brokers.sendToAny(metadataRequest(names, withOperations));
    for (const broker of response.brokers) this.brokers.learn(broker);
    for (const name of names ?? new Set([...this.cache.keys(), ...response.topics.keys()])) {
      const known = this.cache.get(name);
      // Answers can overtake each other.
      if (known && known.askedAtMs > askedAtMs) continue;
      const topic = response.topics.get(name);
      if (!topic || topic instanceof KafkaError) this.forget(name);
      // Keeping what has not changed lets the new copy die young, which keeps the heap small.
      else if (known && isSameTopic(known.topic, topic)) known.askedAtMs = askedAtMs;
      else this.cache.set(name, { topic, askedAtMs });
    }
    return response;
  }
}

function isSameTopic(a: TopicInfo, b: TopicInfo): boolean {
  return (
    a.id === b.id &&
    a.partitions.length === b.partitions.length &&
    a.partitions.every(({ leader, leaderEpoch }, index) => {
      const other = b.partitions[index];
      return leader === other?.leader && leaderEpoch === other.leaderEpoch;
    })
  );
}

export function leaderIn(
  topic: TopicInfo | KafkaError | undefined,
  partition: number,
): Leader | KafkaError {
  if (!topic || topic instanceof KafkaError) return topic ?? missingAnswer();
  const info = topic.partitions[partition];
  if (!info) {
    const message = `Topic "${topic.name}" has no partition ${partition}.`;
    const nextStep = `Use a partition from 0 to ${topic.partitions.length - 1}.`;
    return new KafkaError('UNKNOWN_TOPIC_OR_PARTITION', message, { nextStep });
  }
  if (info.leader !== null) return { broker: info.leader, epoch: info.leaderEpoch };
  const message = `Partition ${partition} of topic "${topic.name}" has no leader.`;
  const nextStep = 'Bring back a broker that holds one of its replicas.';
  return new KafkaError('LEADER_NOT_AVAILABLE', message, { nextStep });
}

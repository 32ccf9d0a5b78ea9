import { MusterError } from '../../core/errors';
import { partitionKey, type TopicPartition } from '../../core/partitions';
import { asKafkaError, KafkaError, LEADER_ERRORS, orThrow } from '../errors';
import type { Kafka } from '../kafka';
import type { Lane } from '../wire/request';
import { produceRequest } from './requests';

/** A write waits for the replicas, which must not hold up heartbeats or commits. */
export const PRODUCE_LANE: Lane = { name: 'produce', connections: 4 };

const MAX_REQUEST_BYTES = 4 * 1024 * 1024;

interface Load {
  batches: (TopicPartition & { bytes: Buffer })[];
  bytes: number;
  answer: Promise<Map<string, KafkaError | null>>;
}

/** Takes batches to their leaders. Those of one turn of the event loop share a request. */
export class Courier {
  private readonly loading = new Map<number, Load>();

  constructor(
    private readonly kafka: Kafka,
    private readonly transactionalId: string | null,
  ) {}

  /** One attempt, and one at a time for each partition. */
  async deliver({ topic, partition }: TopicPartition, bytes: Buffer): Promise<void> {
    try {
      const leader = existing(topic, await this.kafka.leaderOf({ topic, partition }));
      const load = this.loadFor(leader);
      load.batches.push({ topic, partition, bytes });
      load.bytes += bytes.length;
      orThrow((await load.answer).get(partitionKey({ topic, partition })));
    } catch (error) {
      if (LEADER_ERRORS.has(asKafkaError(error).kind)) this.kafka.forgetTopic(topic);
      throw error;
    }
  }

  private loadFor(broker: number): Load {
    const open = this.loading.get(broker);
    if (open && open.bytes < MAX_REQUEST_BYTES) return open;
    const batches: Load['batches'] = [];
    const answer = new Promise(setImmediate).then(() => {
      if (this.loading.get(broker)?.batches === batches) this.loading.delete(broker);
      return this.kafka.send(broker, produceRequest(this.transactionalId, batches), PRODUCE_LANE);
    });
    const load = { batches, bytes: 0, answer };
    this.loading.set(broker, load);
    return load;
  }
}

/** A missing topic is no outage: waiting would only hide the mistake. */
export function existing<Value>(topic: string, answer: Value | KafkaError | undefined): Value {
  if (!(answer instanceof KafkaError) || answer.kind !== 'UNKNOWN_TOPIC_OR_PARTITION') {
    return orThrow(answer);
  }
  throw new MusterError({
    code: 'MUSTER_SEND_TOPIC_MISSING',
    message: `Cannot write to topic "${topic}": it does not exist.`,
    nextStep: 'Create it, or correct its name. Muster never creates a topic by writing to it.',
    retryable: false,
    cause: answer,
  });
}

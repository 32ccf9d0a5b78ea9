import type { Logger } from 'pino';
import type { Config } from '../../config/resolved';
import { connectKafka } from '../../kafka/kafka';

/** For `muster dev` alone: a worker never creates a topic. Gives the names that are new. */
export async function createTopics(
  config: Config,
  { names, partitions, log }: { names: string[]; partitions: number; log: Logger },
): Promise<string[]> {
  const kafka = connectKafka(config.kafka, log);
  const topics = [...new Set(names)].map((name) => ({ name, partitions }));
  return kafka.createTopics(topics).finally(() => kafka.close());
}

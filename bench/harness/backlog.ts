import { join } from 'node:path';
import { javaCommand, repositoryRoot, type Rig } from '../../test/support';
import type { Report } from './contender';

export interface BacklogOptions {
  partitions: number;
  records: number;
  /** Bytes a record, or orders of about 1 KB. */
  size: number | 'json';
  codec?: 'none' | 'lz4' | 'zstd';
}

export interface Backlog {
  topic: string;
  records: number;
  /** Throws unless a contender's last report accounts for every record. */
  check(done: Report): Report;
}

/** A topic filled by the Java producer, and deleted with the rig. */
export async function createBacklog(t: Rig, options: BacklogOptions): Promise<Backlog> {
  const { partitions, records, size, codec = 'none' } = options;
  const topic = await t.kafka.createTopic({ partitions });
  t.defer(async () => (await t.kafka.admin()).deleteTopics({ topics: [topic], timeout: 30_000 }));
  const args = [t.kafka.brokers.join(), topic, partitions, records, size, codec].map(String);
  const fill = await javaCommand(join(repositoryRoot, 'bench/harness/Fill.java'), args, []);
  const sum = Number(await t.run(fill));
  return {
    topic,
    records,
    check(done) {
      if (done.records === records && done.bytes === sum) return done;
      throw new Error(`Expected ${records} records summing to ${sum}: ${JSON.stringify(done)}`);
    },
  };
}

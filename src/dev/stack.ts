import type { Progress } from './cache';
import { type LocalKafka, type LocalKafkaOptions, startKafka } from './kafka';
import { type LocalTemporal, type LocalTemporalOptions, startTemporal } from './temporal';

export interface StackOptions {
  /** Addresses of brokers that already run, or how to start some. */
  kafka?: string[] | LocalKafkaOptions;
  /** The address of a server that already runs, or how to start one. */
  temporal?: string | LocalTemporalOptions;
  /** Told of downloads and starts. */
  onProgress?: Progress;
}

/** A Kafka and a Temporal. What was started here ends with this process, however that ends. */
export interface Stack {
  readonly brokers: string[];
  readonly temporalAddress: string;
  /** Known only for a Temporal that was started here. */
  readonly uiUrl: string | undefined;
  /** Absent when `options.kafka` gave addresses. */
  readonly kafka: LocalKafka | undefined;
  /** Absent when `options.temporal` gave an address. */
  readonly temporal: LocalTemporal | undefined;
  /** Ends what was started here and deletes its data. */
  stop(): Promise<void>;
}

/** Starts whichever of Kafka and Temporal is not given, on loopback, installing it if need be. */
export async function startStack(options: StackOptions = {}): Promise<Stack> {
  const [kafka, temporal] = await Promise.allSettled([
    provideKafka(options),
    provideTemporal(options),
  ]);
  const stop = async (): Promise<void> => {
    const started = [kafka, temporal].filter((result) => result.status === 'fulfilled');
    await Promise.all(started.map(async ({ value }) => value.local?.stop()));
  };
  if (kafka.status === 'rejected' || temporal.status === 'rejected') await stop();
  if (kafka.status === 'rejected') throw kafka.reason;
  if (temporal.status === 'rejected') throw temporal.reason;
  return {
    brokers: kafka.value.brokers,
    temporalAddress: temporal.value.address,
    uiUrl: temporal.value.local?.uiUrl,
    kafka: kafka.value.local,
    temporal: temporal.value.local,
    stop,
  };
}

/** The servers that `MUSTER_TEST_KAFKA` and `MUSTER_TEST_TEMPORAL` name, and local ones otherwise. */
export function stackOptionsFromEnvironment(): StackOptions {
  const { MUSTER_TEST_KAFKA, MUSTER_TEST_KAFKA_VERSION, MUSTER_TEST_TEMPORAL } = process.env;
  return {
    kafka: MUSTER_TEST_KAFKA
      ? MUSTER_TEST_KAFKA.split(',').map((address) => address.trim())
      : { version: MUSTER_TEST_KAFKA_VERSION || undefined },
    temporal: MUSTER_TEST_TEMPORAL || {},
  };
}

async function provideKafka({
  kafka,
  onProgress,
}: StackOptions): Promise<{ brokers: string[]; local?: LocalKafka }> {
  if (Array.isArray(kafka)) return { brokers: kafka };
  const local = await startKafka(kafka, onProgress);
  return { brokers: local.brokers, local };
}

async function provideTemporal({
  temporal,
  onProgress,
}: StackOptions): Promise<{ address: string; local?: LocalTemporal }> {
  if (typeof temporal === 'string') return { address: temporal };
  const local = await startTemporal(temporal, onProgress);
  return { address: local.address, local };
}

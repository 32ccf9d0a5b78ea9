import { KafkaError } from '../../kafka/errors';
import type { Kafka } from '../../kafka/kafka';

/** Shorter than Kafka's default of seven days: a needless wake costs less than lost offsets. */
const ASSUMED_MS = 86_400_000;
const READ_EVERY_MS = 3_600_000;

/** How long the brokers keep an empty group's offsets. */
export class Retention {
  ms = ASSUMED_MS;
  private readAtMs = -Infinity;

  constructor(private readonly kafka: Kafka) {}

  /** Cheap to call at every poll, and never rejects. */
  async refresh(): Promise<void> {
    if (performance.now() - this.readAtMs < READ_EVERY_MS) return;
    try {
      const minutes = Number(await this.kafka.brokerSetting('offsets.retention.minutes'));
      if (minutes > 0) this.ms = minutes * 60_000;
    } catch (error) {
      if (error instanceof KafkaError && error.retryable) return;
    }
    this.readAtMs = performance.now();
  }
}

import type { Logger } from 'pino';
import { Brokers } from '../network/brokers';
import type { KafkaOptions } from '../types';
import { Coordinators } from './coordinators';
import { Metadata } from './metadata';

/** What a worker knows about one cluster, shared by everything that sends to it. */
export class Cluster {
  readonly brokers: Brokers;
  readonly metadata: Metadata;
  readonly coordinators: Coordinators;

  constructor(options: KafkaOptions, log: Logger) {
    this.brokers = new Brokers(options, log);
    this.metadata = new Metadata(this.brokers);
    this.coordinators = new Coordinators(this.brokers);
  }
}

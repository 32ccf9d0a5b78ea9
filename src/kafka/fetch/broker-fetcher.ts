import { setTimeout as sleep } from 'node:timers/promises';
import { asKafkaError, brokerError, KafkaError } from '../errors';
import type { Lane, Request } from '../wire/request';
import { fetchKey, fetchRequest, type Fetched, type Wanted } from './fetch-request';
import type { PartitionQueue } from './partition-queue';

const BACKLOG: Lane = { name: 'backlog', connections: 3 };
const POLLS: Lane = { name: 'polls', connections: 2 };
const WAIT_MS = { backlog: 0, long: 3000, short: 50 };
const BACKLOG_REQUEST_BYTES = 1024 * 1024;
const MAX_RESPONSE_BYTES = 4 * 1024 * 1024;
const FRUITLESS_PAUSE_MS = 20;

export interface FetchContext {
  send<Response>(request: Request<Response>, lane: Lane): Promise<Response>;
  /** How much to fetch for one partition, which is also how low its queue must be. */
  fetchBytes(): number;
  /** The queue has been taken off this broker. */
  failed(queue: PartitionQueue, error: KafkaError): void;
}

interface Placement {
  queue: PartitionQueue;
  topicId: string;
  leaderEpoch: number;
  key: string;
  /** The latest fetch that asks for it and is still unanswered. */
  flight: Flight | undefined;
}

interface Flight {
  kind: keyof typeof WAIT_MS;
  /** By `fetchKey`. Readers of several groups at one offset share an entry. */
  entries: Map<string, { wanted: Wanted; placements: Placement[] }>;
}

/**
 * Fetches from one broker for all the readers of a worker.
 *
 * Partitions with a backlog are fetched without waiting. Those at the end of their log share one
 * long poll. A request cannot be recalled, so one that catches up meanwhile is served by short
 * polls on a second connection until the next long poll takes it in.
 */
export class BrokerFetcher {
  /** In the order they were last served, so that none starves, whatever the size of its batches. */
  private readonly placements = new Map<PartitionQueue, Placement>();
  private readonly inFlight = { backlog: 0, long: 0, short: 0 };
  private scheduled = false;

  constructor(private readonly context: FetchContext) {}

  add(queue: PartitionQueue, topicId: string, leaderEpoch: number): void {
    const key = fetchKey({ topicId, partition: queue.partition });
    this.placements.set(queue, { queue, topicId, leaderEpoch, key, flight: undefined });
    this.schedule();
  }

  remove(queue: PartitionQueue): void {
    this.placements.delete(queue);
  }

  /** In a microtask: soon enough that the broker works while the handler does. */
  schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    queueMicrotask(() => {
      this.scheduled = false;
      this.sendFetches();
    });
  }

  private sendFetches(): void {
    const { inFlight } = this;
    const fetchBytes = this.context.fetchBytes();
    const behind: Placement[] = [];
    const atEnd: Placement[] = [];
    for (const placement of this.placements.values()) {
      const { queue, flight } = placement;
      if (queue.bufferedBytes > fetchBytes || flight?.kind === 'backlog') continue;
      (queue.caughtUp ? atEnd : behind).push(placement);
    }
    const perRequest = Math.ceil(BACKLOG_REQUEST_BYTES / fetchBytes);
    while (behind.length > 0 && inFlight.backlog < BACKLOG.connections) {
      void this.fetch('backlog', behind.splice(0, perRequest), fetchBytes);
    }
    if (atEnd.length > 0 && inFlight.long === 0) void this.fetch('long', atEnd, fetchBytes);
    const unwatched = atEnd.filter(({ flight }) => !flight);
    if (unwatched.length > 0 && inFlight.short === 0) {
      void this.fetch('short', unwatched, fetchBytes);
    }
  }

  private async fetch(kind: Flight['kind'], asked: Placement[], maxBytes: number): Promise<void> {
    const flight = board(kind, asked, maxBytes);
    const wanted = Array.from(flight.entries.values(), (entry) => entry.wanted);
    const request = fetchRequest(wanted, {
      maxWaitMs: WAIT_MS[kind],
      maxBytes: MAX_RESPONSE_BYTES,
    });
    const sentAtMs = performance.now();
    this.inFlight[kind]++;
    const answers = await this.context
      .send(request, kind === 'backlog' ? BACKLOG : POLLS)
      .catch(asKafkaError);
    const fruitful = this.deliver(flight, answers);
    // A throttled client gets empty answers at once, and must not spin on them.
    const early = performance.now() - sentAtMs < Math.min(WAIT_MS[kind], FRUITLESS_PAUSE_MS);
    if (!fruitful && early) await sleep(FRUITLESS_PAUSE_MS);
    this.inFlight[kind]--;
    this.schedule();
  }

  private deliver(flight: Flight, answers: Map<string, Fetched> | KafkaError): boolean {
    const brought =
      !(answers instanceof KafkaError) && [...answers.values()].some(({ bytes }) => bytes.length);
    for (const [key, { wanted, placements }] of flight.entries) {
      const answer = answers instanceof KafkaError ? answers : answers.get(key);
      for (const placement of placements) {
        const { queue } = placement;
        if (placement.flight === flight) placement.flight = undefined;
        // It has been closed or moved since, or another fetch has answered for this offset.
        if (this.placements.get(queue) !== placement || queue.offset !== wanted.offset) continue;
        if (answer) this.settle(placement, wanted, answer);
        // A poll that still waits at the old offset says nothing about the new one.
        if (queue.offset !== wanted.offset) placement.flight = undefined;
        // With nothing for anyone it was not crowded out: there is nothing to fetch yet.
        if (!brought && this.placements.has(queue)) queue.caughtUp = true;
      }
    }
    return brought;
  }

  private settle(placement: Placement, wanted: Wanted, answer: Fetched | KafkaError): void {
    const { queue } = placement;
    if (answer instanceof KafkaError || answer.code !== 0) {
      const action = `fetch from topic "${queue.topic}", partition ${queue.partition}`;
      this.remove(queue);
      this.context.failed(
        queue,
        answer instanceof KafkaError ? answer : brokerError(answer.code, action),
      );
    } else if (answer.divergedAt !== undefined) {
      if (queue.lastEpoch !== wanted.lastEpoch) return;
      const { offset } = queue;
      const divergedAt = answer.divergedAt < offset ? answer.divergedAt : offset;
      queue.finish({ kind: 'truncated', offset, divergedAt });
    } else {
      const served = queue.append(answer);
      // To the back of the line, unless its reader has just closed it.
      if ((served || queue.caughtUp) && this.placements.delete(queue)) {
        this.placements.set(queue, placement);
      }
    }
  }
}

/** A request names a partition once: a reader at another offset is left for the next. */
function board(kind: Flight['kind'], asked: Placement[], maxBytes: number): Flight {
  const flight: Flight = { kind, entries: new Map() };
  for (const placement of asked) {
    const { queue, topicId, leaderEpoch, key } = placement;
    const { partition, offset, lastEpoch } = queue;
    const entry = flight.entries.get(key);
    if (!entry) {
      const wanted = { topicId, partition, leaderEpoch, offset, lastEpoch, maxBytes };
      flight.entries.set(key, { wanted, placements: [placement] });
    } else if (entry.wanted.offset === offset) {
      entry.wanted.lastEpoch = Math.max(entry.wanted.lastEpoch, lastEpoch);
      entry.placements.push(placement);
    } else {
      continue;
    }
    placement.flight = flight;
  }
  return flight;
}

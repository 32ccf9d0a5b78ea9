import type { Assignment, Subscription } from '../types';
import { Reader } from '../wire/reader';
import { Writer } from '../wire/writer';

// Later versions only append fields, so a decoder reads those it knows and ignores the rest.
const SUBSCRIPTION_VERSION = 2;
const ASSIGNMENT_VERSION = 0;

export function encodeSubscription({ topics, userData, owned, generation }: Subscription): Buffer {
  const writer = new Writer().int16(SUBSCRIPTION_VERSION);
  writer.array(topics, (topic) => writer.string(topic));
  return writer.bytes(userData).partitions(owned).int32(generation).finish();
}

/** `null` for bytes that are not a subscription: any client may join a group with anything. */
export function decodeSubscription(bytes: Buffer): Subscription | null {
  const reader = new Reader(bytes);
  try {
    const version = reader.int16();
    const topics = reader.array(() => reader.string());
    const userData = reader.nullableBytes();
    // kafkajs lets an assigner claim any version while it writes the fields of version 0.
    const owned = version >= 1 && reader.remaining > 0 ? reader.partitions() : [];
    const generation = version >= 2 && reader.remaining > 0 ? reader.int32() : -1;
    return { topics, userData, owned, generation };
  } catch {
    return null;
  }
}

export function encodeAssignment({ partitions, userData }: Assignment): Buffer {
  return new Writer().int16(ASSIGNMENT_VERSION).partitions(partitions).bytes(userData).finish();
}

/** Bytes that are empty, or are not an assignment, assign nothing. */
export function decodeAssignment(bytes: Buffer): Assignment {
  try {
    const reader = new Reader(bytes).skip(2);
    const partitions = reader.partitions();
    return { partitions, userData: reader.remaining > 0 ? reader.nullableBytes() : null };
  } catch {
    return { partitions: [], userData: null };
  }
}

import type { MusterRecord } from '../../config/handler';
import { type Call, CallContext } from './call';
import { decodeValue, isThenable } from './decode';
import { leaseHolds, type Scope } from './scope';

/** Starts a call. Gives a promise only if the user's own code did. */
export type Invoke = (call: Call) => unknown;

export function invokerFor(scope: Scope): Invoke {
  const { handle, handleBatch, decode, schema } = scope.group;
  const isTyped = decode !== undefined || schema !== undefined;

  function handleOne(call: Call, record: MusterRecord<unknown>): unknown {
    call.record = record;
    return handle?.(record, new CallContext(call));
  }

  function deliver(call: Call, records: MusterRecord<unknown>[]): unknown {
    call.decoding = undefined;
    if (handleBatch) return handleBatch(records, new CallContext(call));
    return handleOne(call, records[0] as MusterRecord<unknown>);
  }

  function decodeThenDeliver(call: Call, records: MusterRecord<unknown>[]): unknown {
    for (let index = 0; index < records.length; index++) {
      const record = records[index] as MusterRecord<unknown>;
      call.decoding = index;
      const value = decodeValue(scope.group, record as MusterRecord);
      if (isThenable(value)) return decodeRestThenDeliver(call, records, index, value);
      record.value = value;
    }
    return deliver(call, records);
  }

  async function decodeRestThenDeliver(
    call: Call,
    records: MusterRecord<unknown>[],
    first: number,
    pending: PromiseLike<unknown>,
  ): Promise<unknown> {
    for (let index = first; index < records.length; index++) {
      const record = records[index] as MusterRecord<unknown>;
      call.decoding = index;
      record.value = await (index === first
        ? pending
        : decodeValue(scope.group, record as MusterRecord));
      if (call.abortedBy) throw call.abortedBy;
    }
    // Decoding took time, in which the partition may have gone to another member.
    if (scope.clock.now() >= scope.lease.validUntilMs) await leaseHolds(scope, call.signal);
    if (call.abortedBy) throw call.abortedBy;
    return deliver(call, records);
  }

  if (isTyped) return (call) => decodeThenDeliver(call, call.task.batch());
  if (handleBatch) return (call) => deliver(call, call.task.batch());
  return (call) => handleOne(call, call.task.record());
}

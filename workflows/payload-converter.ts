import { DefaultPayloadConverter, type Payload } from '@temporalio/common';

/**
 * The default converter throws on a payload that is not what it claims to be, and Temporal then
 * retries the workflow task for ever. This one passes on a value that fails the input's check.
 */
class TolerantPayloadConverter extends DefaultPayloadConverter {
  override fromPayload<T>(payload: Payload): T {
    try {
      return super.fromPayload(payload);
    } catch {
      return '(a payload that is not plain JSON)' as T;
    }
  }
}

export const payloadConverter = new TolerantPayloadConverter();

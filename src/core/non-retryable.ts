import { NonRetryableError, type MusterError } from './errors';

/** For a fault that lies in the record: it is dead-lettered as if its handler had said so. */
export function asNonRetryable(error: MusterError): NonRetryableError {
  const { message, code } = error;
  return Object.assign(new NonRetryableError(message, { cause: error }), { code });
}

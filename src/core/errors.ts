export type ErrorCode = `MUSTER_${string}`;

export interface MusterErrorOptions {
  code: ErrorCode;
  /** What went wrong, with the bad value. */
  message: string;
  /** What the reader should do about it. */
  nextStep: string;
  /** Whether the same call may succeed later with nothing changed. */
  retryable: boolean;
  cause?: unknown;
}

/** Every failure that Muster itself reports. `message` ends with the next step. */
export class MusterError extends Error {
  override readonly name: string = 'MusterError';
  readonly code: ErrorCode;
  readonly nextStep: string;
  readonly retryable: boolean;

  constructor({ code, message, nextStep, retryable, cause }: MusterErrorOptions) {
    super(`${message} ${nextStep}`, cause === undefined ? undefined : { cause });
    this.code = code;
    this.nextStep = nextStep;
    this.retryable = retryable;
  }
}

// A handler may import another copy of this package than the worker, which defeats `instanceof`.
const NON_RETRYABLE = Symbol.for('kafka-muster.NonRetryableError');

/** Thrown by a handler for a record that can never succeed: it is dead-lettered without retries. */
export class NonRetryableError extends Error {
  override readonly name: string = 'NonRetryableError';
  readonly [NON_RETRYABLE] = true;
}

export function isNonRetryable(error: unknown): boolean {
  try {
    return typeof error === 'object' && error !== null && NON_RETRYABLE in error;
  } catch {
    return false; // A handler can throw anything, even a proxy that refuses to be looked at.
  }
}

/** The text of anything thrown, cut to a length that is safe in a status or a header. */
export function errorText(error: unknown, maxLength = 1000): string {
  const text = describe(error);
  return text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
}

function describe(error: unknown): string {
  try {
    const hasMessage = typeof error === 'object' && error !== null && 'message' in error;
    return String(hasMessage && error.message ? error.message : error);
  } catch {
    return 'a thrown value that has no text';
  }
}

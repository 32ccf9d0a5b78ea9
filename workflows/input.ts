import { errorText } from '../src/core/errors';

/** A value that someone sent, short enough for an error. */
export function show(value: unknown): string {
  return value === undefined ? 'nothing' : errorText(JSON.stringify(value), 200);
}

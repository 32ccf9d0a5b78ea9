import type { Readable } from 'node:stream';

/** A longer line is logged in pieces, so that output without line ends cannot fill memory. */
const MAX_LINE_LENGTH = 16_384;
const TAIL_LINES = 5;
const TAIL_LINE_LENGTH = 160;

export function readLines(stream: Readable, onLine: (line: string) => void): void {
  let partial = '';
  const emit = (line: string): void => {
    if (line.trim() !== '') onLine(line.replace(/\r$/, ''));
  };
  stream.setEncoding('utf8');
  stream.on('data', (chunk: string) => {
    const lines = (partial + chunk).split('\n');
    partial = lines.pop() ?? '';
    lines.forEach(emit);
    for (; partial.length > MAX_LINE_LENGTH; partial = partial.slice(MAX_LINE_LENGTH)) {
      emit(partial.slice(0, MAX_LINE_LENGTH));
    }
  });
  stream.on('close', () => emit(partial));
}

/** The last few lines of a child's output, short enough for a status. */
export class OutputTail {
  private readonly lines: string[] = [];

  add(line: string): void {
    this.lines.push(line.slice(0, TAIL_LINE_LENGTH));
    if (this.lines.length > TAIL_LINES) this.lines.shift();
  }

  toString(): string {
    return this.lines.join('\n');
  }
}

const SECRET_NAME = /pass|secret|token|key|credential/i;
// Hiding a very short value, such as `1`, would garble all output and protect nothing.
const MIN_SECRET_LENGTH = 6;

/** Hides the values of secret-looking variables, which a failing job is apt to print. */
export function secretHider(env: NodeJS.ProcessEnv): (line: string) => string {
  const secrets = Object.entries(env)
    // Output comes line by line, and so does a PEM key.
    .flatMap(([name, value = '']) => (SECRET_NAME.test(name) ? value.split(/\r?\n/) : []))
    .filter((secret) => secret.length >= MIN_SECRET_LENGTH)
    // Longest first, in case one begins with another.
    .sort((a, b) => b.length - a.length);
  return (line) => secrets.reduce((text, secret) => text.replaceAll(secret, '[redacted]'), line);
}

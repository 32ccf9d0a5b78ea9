import { waitUntil, type WaitOptions } from './wait';

export type LogLine = { level: number; time: number; msg: string } & Record<string, any>;

const WARN = 40;

/** The JSON lines of one worker. */
export class Logs {
  readonly lines: LogLine[] = [];

  /** Keeps `text` if it is a log line. */
  write(text: string) {
    try {
      const line = JSON.parse(text);
      if ('level' in line) this.lines.push({ msg: '', ...line });
    } catch {
      // Plain output, which a process keeps apart.
    }
  }

  /** Lines whose message contains or matches `pattern`. */
  matching(pattern: string | RegExp) {
    return this.lines.filter(({ msg }) =>
      typeof pattern === 'string' ? msg.includes(pattern) : pattern.test(msg),
    );
  }

  /** Warnings and worse. */
  problems() {
    return this.lines.filter(({ level }) => level >= WARN);
  }

  waitFor(pattern: string | RegExp, options?: WaitOptions) {
    return waitUntil(`the log has "${pattern}"`, () => this.matching(pattern)[0], options);
  }
}

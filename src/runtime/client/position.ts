import { parseDuration } from '../../config/duration';
import { show } from '../../config/problems';
import type { LogPosition } from '../../kafka/types';
import { badArgument } from './session';

/** `'earliest'`, `'latest'`, an offset, a time with its zone, or a time such as `'2h ago'`. */
export type Position = string | bigint | Date;

const ISO_TIME = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i;

export function parsePosition(option: string, to: Position): LogPosition | bigint {
  const text = to instanceof Date ? (to.toJSON() ?? '') : String(to).trim();
  if (text === 'earliest') return 'start';
  if (text === 'latest') return 'end';
  if (/^\d{1,19}$/.test(text)) return BigInt(text);
  const agoMs = text.endsWith(' ago') ? parseDuration(text.slice(0, -' ago'.length)) : null;
  if (agoMs !== null) return { timeMs: Math.max(0, Date.now() - agoMs) };
  const day = ISO_TIME.exec(text)?.[1];
  // JavaScript would read 30 February as 2 March.
  const realDay = day !== undefined && new Date(day).toJSON()?.startsWith(day);
  if (realDay && Date.parse(text) >= 0) return { timeMs: Date.parse(text) };
  throw badArgument(
    `${option} is ${show(text)}.`,
    'Use earliest, latest, an offset, a time with its zone such as 2027-01-04T10:00:00Z, or "2h ago".',
  );
}

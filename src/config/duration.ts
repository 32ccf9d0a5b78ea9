const UNIT_MS = { ms: 1, s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000 } as const;

/** Node's timers fire at once when asked to wait longer than 2^31 ms. */
export const MAX_DURATION_MS = 24 * UNIT_MS.d;

/** Milliseconds of `'500ms'`, `'1.5s'`, `'5m'`, `'2h'` or `'7d'`; `null` for any other text. */
export function parseDuration(text: string): number | null {
  const match = /^(\d+(?:\.\d+)?) ?(ms|s|m|h|d)$/.exec(text.trim());
  return match && Math.round(Number(match[1]) * UNIT_MS[match[2] as keyof typeof UNIT_MS]);
}

/** The inverse of `parseDuration`, in the largest unit that loses nothing. */
export function durationText(ms: number): string {
  const unit = Object.entries(UNIT_MS).findLast(([, size]) => ms >= size && ms % size === 0);
  return unit ? `${ms / unit[1]}${unit[0]}` : `${ms}ms`;
}

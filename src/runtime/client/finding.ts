/** One line of `muster check`. */
export interface Finding {
  /** `configuration`, `kafka`, `temporal`, `workers`, `observer` or `group <name>`. */
  subject: string;
  result: 'ok' | 'warn' | 'fail';
  message: string;
  /** `null` when there is nothing to fix. */
  fix: string | null;
}

export function passed(subject: string, message: string): Finding {
  return { subject, result: 'ok', message, fix: null };
}

export function warned(subject: string, message: string, fix: string): Finding {
  return { subject, result: 'warn', message, fix };
}

export function failed(subject: string, message: string, fix: string): Finding {
  return { subject, result: 'fail', message, fix };
}

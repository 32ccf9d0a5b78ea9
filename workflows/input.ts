import { errorText } from '../src/core/errors';

const MOST_GROUPS_NAMED = 30;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A value that someone sent, short enough for an error. */
export function show(value: unknown): string {
  return value === undefined ? 'nothing' : errorText(JSON.stringify(value), 200);
}

export function nameGroups(groups: readonly string[]): string {
  const more = groups.length - MOST_GROUPS_NAMED;
  return groups.slice(0, MOST_GROUPS_NAMED).join(', ') + (more > 0 ? `, and ${more} more` : '');
}

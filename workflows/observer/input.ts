import { errorText } from '../../src/core/errors';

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

/** The groups that the input names, `undefined` for all, or `null` if it is malformed. */
export function readGroups(input: unknown): string[] | undefined | null {
  if (input === undefined || input === null) return undefined;
  if (!isObject(input) || Object.keys(input).some((key) => key !== 'groups')) return null;
  const { groups } = input;
  if (groups === undefined) return undefined;
  if (!Array.isArray(groups) || groups.length === 0) return null;
  return groups.every((name) => typeof name === 'string') ? [...new Set(groups)] : null;
}

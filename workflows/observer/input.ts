import { isObject } from '../../src/core/objects';

/** The groups that the input names, `undefined` for all, or `null` if it is malformed. */
export function readGroups(input: unknown): string[] | undefined | null {
  if (input === undefined || input === null) return undefined;
  if (!isObject(input) || Object.keys(input).some((key) => key !== 'groups')) return null;
  const { groups } = input;
  if (groups === undefined) return undefined;
  if (!Array.isArray(groups) || groups.length === 0) return null;
  return groups.every((name) => typeof name === 'string') ? [...new Set(groups)] : null;
}

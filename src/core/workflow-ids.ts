export function observerId(taskQueue: string): string {
  return `${taskQueue}-observer`;
}

export function collectorId(taskQueue: string, group: string, number: number): string {
  return `${taskQueue}-${group}-${number}`;
}

/** The inverse of `collectorId`, or `null` for an id of any other form. */
export function parseCollectorId(
  taskQueue: string,
  id: string,
): { group: string; number: number } | null {
  if (!id.startsWith(`${taskQueue}-`)) return null;
  const [, group, digits] = /^(.+)-([1-9]\d*)$/s.exec(id.slice(taskQueue.length + 1)) ?? [];
  return group === undefined ? null : { group, number: Number(digits) };
}

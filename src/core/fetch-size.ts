export const DEFAULT_BUFFER_BYTES = 64 * 1024 * 1024;

const FETCH_BYTES = { least: 16 * 1024, most: 1024 * 1024 };

/**
 * How much to fetch for one partition. The readers of a worker share its buffer evenly, and a fetch
 * is half of a share: one is read while the next is on its way.
 */
export function fetchSize(bufferBytes: number, readers: number): number {
  const half = Math.floor(bufferBytes / 2 / readers);
  return Math.min(Math.max(half, FETCH_BYTES.least), FETCH_BYTES.most);
}

import { setFlagsFromString } from 'node:v8';

/**
 * For a process that is Muster's alone. Node 24's V8 collects the whole heap after every 64 MB of
 * buffers, however short-lived, which halves the speed of a drain. Other versions need no flag.
 */
export function tuneHeap(): void {
  if (!process.versions.v8.startsWith('13.')) return;
  setFlagsFromString('--external-memory-accounted-in-global-limit');
}

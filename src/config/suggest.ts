import { distance } from 'fastest-levenshtein';

const MAX_COMPARED_LENGTH = 300;

/** The candidate that `word` most likely misspells, if any is close enough to suggest. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const typed = normalise(word.slice(0, MAX_COMPARED_LENGTH));
  const [best] = [...candidates]
    .map((candidate) => ({ candidate, edits: distance(typed, normalise(candidate)) }))
    .filter(({ candidate, edits }) => {
      const extendsIt = typed.length >= 4 && normalise(candidate).startsWith(typed);
      return extendsIt || edits <= Math.max(typed.length > 3 ? 2 : 1, typed.length / 3);
    })
    .sort((a, b) => a.edits - b.edits);
  return best?.candidate;
}

function normalise(word: string): string {
  return word.toLowerCase().replace(/[-_\s]/g, '');
}

import type { Figure } from './types';

export function percentile(samples: readonly number[], fraction: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const position = (sorted.length - 1) * fraction;
  const [below, above] = [sorted[Math.floor(position)], sorted[Math.ceil(position)]];
  if (below === undefined || above === undefined) throw new Error('Nothing was measured.');
  return below + (above - below) * (position % 1);
}

export function median(samples: readonly number[]): number {
  return percentile(samples, 0.5);
}

/** The median of the figure named `who`. */
export function medianOf(figures: readonly Figure[], who: string): number {
  return median(figures.find((figure) => figure.who === who)?.samples ?? []);
}

/** Measures A, B, C, A, B, C…, so that a slow spell of the machine hits everyone alike. */
export async function interleave<Sample>(
  rounds: number,
  contenders: Record<string, () => Promise<Sample>>,
): Promise<{ who: string; samples: Sample[] }[]> {
  const runs = Object.entries(contenders).map(([who, measure]) => {
    return { who, measure, samples: [] as Sample[] };
  });
  for (let round = 0; round < rounds; round++) {
    for (const { measure, samples } of runs) samples.push(await measure());
  }
  return runs.map(({ who, samples }) => ({ who, samples }));
}

/** Picks one number from samples that hold several. */
export function figuresOf<Sample>(
  runs: readonly { who: string; samples: Sample[] }[],
  pick: (sample: Sample) => number,
): Figure[] {
  return runs.map(({ who, samples }) => ({ who, samples: samples.map(pick) }));
}

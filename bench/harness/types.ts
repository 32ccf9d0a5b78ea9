export interface BenchContext {
  /** A smoke run: small inputs and one round, whose figures mean nothing. */
  small: boolean;
  /** How many times to measure each contender, interleaved. */
  rounds: number;
  /** The Node executables to compare. The first is the one that runs the benchmark. */
  nodes: NodeRuntime[];
  /** Prints progress. */
  say(text: string): void;
}

export interface NodeRuntime {
  path: string;
  major: number;
  flags?: string[];
}

/** One measured thing, for each contender. */
export interface BenchResult {
  work: string;
  unit: string;
  figures: Figure[];
  targets?: Target[];
}

export interface Figure {
  who: string;
  /** One for each round. The report shows their median and range. */
  samples: number[];
}

export interface Target {
  /** What `value` is, such as "Muster / kafkajs". */
  what: string;
  value: number;
  atLeast?: number;
  atMost?: number;
}

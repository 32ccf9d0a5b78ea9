import { inspect } from 'node:util';
import type { z } from 'zod';
import { MusterError } from '../core/errors';

export type Path = readonly PropertyKey[];

/** One mistake, read as "`path` `fault`. `fix`". */
export interface Problem {
  path: Path;
  fault: string;
  fix: string;
}

/** Where a configuration came from, for the errors that name it. */
export interface Source {
  file: string;
  lineOf?(path: Path): number | undefined;
  /** The `${VAR}` text behind a value: shown instead of the value, which may be a secret. */
  templateAt?(path: Path): string | undefined;
}

export const CONFIG_INVALID = 'MUSTER_CONFIG_INVALID';
const MAX_LISTED = 20;
const MAX_SHOWN_LENGTH = 80;
const SECRET_KEYS = new Set<PropertyKey>(['sasl', 'ssl', 'tls', 'apiKey', 'env', 'command']);

export function problemsOf(
  error: z.ZodError,
  { input, at = [], source }: { input: unknown; at?: Path; source?: Source },
): Problem[] {
  return error.issues.flatMap((issue) => {
    const path = [...at, ...issue.path];
    if (issue.code === 'unrecognized_keys') {
      const fixes = issue.message.split('\n');
      return issue.keys.map((key, index) => ({
        path: [...path, key],
        fault: 'is not an option',
        fix: fixes[index] ?? 'Remove it.',
      }));
    }
    const value = valueAt(input, issue.path);
    const template = source?.templateAt?.(path);
    const fault = template
      ? `is ${show(template)}, whose value does not fit`
      : `is ${describe(value, isSecret(path))}`;
    return [{ path, fault, fix: issue.message }];
  });
}

export function configError(problems: readonly Problem[], source?: Source): MusterError {
  const lines = problems.slice(0, MAX_LISTED).map(({ path, fault, fix }) => {
    const line = source?.lineOf?.(path);
    const place = source ? `${source.file}${line ? `:${line}` : ''}: ` : '';
    return { what: `${place}${pathText(path)} ${fault}.`, fix };
  });
  const [first] = lines;
  const base = { code: CONFIG_INVALID, retryable: false } as const;
  if (first && lines.length === 1) {
    return new MusterError({ ...base, message: first.what, nextStep: first.fix });
  }
  const listed = lines.map(({ what, fix }) => `  ${what} ${fix}\n`).join('');
  return new MusterError({
    ...base,
    message: `The configuration has ${problems.length} problems:\n${listed}`,
    nextStep: `Fix ${problems.length > MAX_LISTED ? 'these to see the rest' : 'each'}.`,
  });
}

export function pathText(path: Path): string {
  if (path.length === 0) return 'The configuration';
  return path
    .map((key, index) => {
      if (typeof key === 'number') return `[${key}]`;
      const name = String(key);
      return /^[\w-]{1,80}$/.test(name) ? `${index ? '.' : ''}${name}` : `[${show(name)}]`;
    })
    .join('');
}

function isSecret(path: Path): boolean {
  // A group may well be called "env" or "tls".
  const options = path[0] === 'groups' ? path.slice(2) : path;
  return options.at(-1) !== 'mechanism' && options.some((key) => SECRET_KEYS.has(key));
}

function valueAt(input: unknown, path: Path): unknown {
  return path.reduce<unknown>((value, key) => {
    // A list of brokers may have been given as one text.
    if (typeof value !== 'object' || value === null) return value;
    return (value as Record<PropertyKey, unknown>)[key];
  }, input);
}

function describe(value: unknown, secret: boolean): string {
  if (value === undefined) return 'missing';
  if (value === null || value === '') return 'empty';
  if (typeof value === 'function') return 'a function';
  if (value instanceof RegExp) return String(value);
  // What is inside a misplaced list or object is never shown: it could be anything.
  if (Array.isArray(value)) return value.length ? 'a list' : 'an empty list';
  if (typeof value === 'object') return Object.keys(value).length ? 'an object' : 'an empty object';
  if (secret) return `${typeof value === 'string' ? 'text' : `a ${typeof value}`} (not shown)`;
  return show(value);
}

/** Quoted, short, with invisible characters spelled out and the password of a URL left out. */
export function show(value: unknown): string {
  if (typeof value !== 'string') return inspect(value);
  const safe = value.slice(0, 1_000).replace(/:[^:@\s]+@/g, ':…@');
  const short = safe.length > MAX_SHOWN_LENGTH ? `${safe.slice(0, MAX_SHOWN_LENGTH)}…` : safe;
  return JSON.stringify(short).replace(
    /(?! )[\p{Cc}\p{Cf}\p{Z}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

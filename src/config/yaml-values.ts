import { isObject } from '../core/objects';
import type { Environment } from './environment';
import type { Path, Problem } from './problems';

// YAML would guess each value's type, and turn the password 0123 into a number. So the file is
// read as text throughout, and the option decides.
const TEXT_OPTIONS = new Set<PropertyKey>([
  ...['brokers', 'sasl', 'clientId', 'passphrase', 'servername', 'serverNameOverride'],
  ...['address', 'namespace', 'taskQueue', 'apiKey'],
  ...['topics', 'command', 'env', 'cwd', 'deadLetterTopic'],
]);
const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^}]*))?\})?/g;
const MAX_DEPTH = 8;

export interface YamlValues {
  input: unknown;
  problems: Problem[];
  /** The text as written, by `JSON.stringify(path)`, of each value that names a variable. */
  templates: Map<string, string>;
}

/** Fills in `${VAR}` and `${VAR:-default}`, and gives numbers and switches their types. */
export function readValues(written: unknown, env: Environment): YamlValues {
  const problems: Problem[] = [];
  const templates = new Map<string, string>();

  function fillIn(text: string, path: Path): string {
    return text.replace(REFERENCE, (match, name?: string, fallback?: string) => {
      if (match === '$${') return '${';
      if (name === undefined) {
        const fix = 'Write ${NAME} or ${NAME:-default}, or $${ for the text itself.';
        problems.push({ path, fault: 'has a "${" that names no variable', fix });
        return match;
      }
      templates.set(JSON.stringify(path), `\${${name}}`);
      const set = Object.hasOwn(env, name) ? env[name] : undefined;
      const value = fallback === undefined ? set : set || fallback;
      if (value !== undefined) return value;
      const fix = `Set ${name}, or give a default with \${${name}:-default}.`;
      problems.push({ path, fault: `needs the variable ${name}, which is not set`, fix });
      return match;
    });
  }

  function read(value: unknown, path: Path): unknown {
    if (path.length > MAX_DEPTH) {
      problems.push({ path, fault: 'is nested deeper than any option', fix: 'Remove it.' });
      return undefined;
    }
    if (Array.isArray(value)) return value.map((item, index) => read(item, [...path, index]));
    if (isObject(value)) {
      // As in Compose files, a top-level `x-` key only holds anchors.
      const entries = Object.entries(value).filter(([key]) => path.length || !/^x-/.test(key));
      return Object.fromEntries(entries.map(([key, item]) => [key, read(item, [...path, key])]));
    }
    if (typeof value !== 'string') return value ?? undefined;

    const options = path[0] === 'groups' ? path.slice(2) : path;
    const mayBeEmpty = options.length > 1 && (options[0] === 'env' || options[0] === 'command');
    const text = fillIn(value, path);
    const leftOut = /^(|~|null)$/i.test(value) || (text === '' && value.endsWith(':-}'));
    if (leftOut && !mayBeEmpty && typeof path.at(-1) !== 'number') return undefined;
    return options.some((key) => TEXT_OPTIONS.has(key)) ? text : typed(text);
  }

  return { input: read(written, []), problems, templates };
}

function typed(text: string): string | number | boolean {
  if (/^[+-]?\d+(_\d{3})*(\.\d+)?(e\+?\d+)?$/i.test(text)) return Number(text.replaceAll('_', ''));
  if (/^(true|yes|on)$/i.test(text)) return true;
  if (/^(false|no|off)$/i.test(text)) return false;
  return text;
}

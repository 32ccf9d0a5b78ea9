import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { createJiti } from 'jiti';
import { MusterError, errorText } from '../core/errors';
import { isObject } from '../core/objects';
import { CONFIG_INVALID } from './problems';

/** The default export of a TypeScript or JavaScript configuration. */
export async function importConfig(file: string): Promise<unknown> {
  const exported = await evaluate(resolve(file)).catch((cause: unknown) => {
    throw new MusterError({
      code: CONFIG_INVALID,
      message: `${file} could not be loaded: ${reasonOf(cause)}.`,
      nextStep: 'Fix that file, or the one it imports.',
      retryable: false,
      cause,
    });
  });
  if (!isObject(exported)) return exported;
  if ('default' in exported) return exported.default;
  if ('groups' in exported) return { ...exported };
  throw new MusterError({
    code: CONFIG_INVALID,
    message: `${file} exports no configuration.`,
    nextStep: 'End it with `export default defineConfig({ groups: { … } })`.',
    retryable: false,
  });
}

async function evaluate(filename: string): Promise<unknown> {
  const jiti = createJiti(filename, {
    // The file may lie where the package is not installed, or where another version is.
    alias: { 'kafka-muster': join(__dirname, '..', 'index'), ...subpaths() },
    // With no node_modules jiti would keep its copy, secrets and all, in the shared temp folder.
    fsCache: existsSync(join(dirname(filename), 'node_modules')),
    interopDefault: true,
  });
  const source = readFileSync(filename, 'utf8');
  // jiti leaves plain JavaScript to Node, which knows nothing of the alias.
  const forceTranspile = source.includes('kafka-muster') || undefined;
  return await jiti.evalModule(source, { filename, async: true, forceTranspile });
}

function subpaths(): Record<string, string> {
  return {
    'kafka-muster/testing': join(__dirname, '..', 'testing'),
    'kafka-muster/workflow': join(__dirname, '..', '..', 'workflows', 'public'),
  };
}

/** The error's own words on one line, with the place in the user's code where it has one. */
function reasonOf(error: unknown): string {
  const text = errorText(error, 600)
    .replace(/\nRequire stack:\n- (.*)[^]*/, ' from $1')
    .replace(/\s*\n\s*/g, ' ')
    .replace(/\.$/, '');
  if (/:\d+:\d+/.test(text)) return text;
  const stack = isObject(error) && typeof error.stack === 'string' ? error.stack : '';
  const place = /^\s+at (?:.*\()?(?:file:\/\/)?(\/[^()]*?:\d+):\d+\)?$/m.exec(stack)?.[1];
  const ours = place?.includes('node_modules') || place?.startsWith(__dirname);
  return place && !ours ? `${text} (${place})` : text;
}

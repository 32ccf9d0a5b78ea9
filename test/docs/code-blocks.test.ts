import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { loadConfig } from '../../src/config/load';

const root = join(__dirname, '../..');
const docs = readdirSync(join(root, 'docs')).filter((name) => name.endsWith('.md'));
const pages = ['README.md', 'examples/README.md', ...docs.map((name) => `docs/${name}`)];

const FENCE = /^( *)```(\w+)\n(.*?)^\1```$/gms;

const blocks = pages.flatMap((page) => {
  const text = readFileSync(join(root, page), 'utf8');
  return [...text.matchAll(FENCE)].map(({ 1: indent, 2: language, 3: code, index }) => ({
    place: `${page}:${text.slice(0, index).split('\n').length}`,
    language,
    code: code.replace(new RegExp(`^${indent}`, 'gm'), ''),
  }));
});

let folder: string;
beforeAll(() => {
  // Inside the checkout, so that the blocks find its dependencies.
  mkdirSync(join(root, '.build'), { recursive: true });
  folder = mkdtempSync(join(root, '.build', 'docs-'));
});
afterAll(() => rmSync(folder, { recursive: true }));

function writeBlock({ place, code }, extension: string) {
  const file = join(folder, `${place.replace(/\W/g, '-')}.${extension}`);
  writeFileSync(file, code);
  return file;
}

/** The compiler's complaints, one a line. */
function compile(files: string[]) {
  const source = (path: string) => [join(root, path)];
  const compilerOptions = {
    noEmit: true,
    declaration: false,
    rootDir: root,
    // Each block is a module of its own, and may await at its top level.
    module: 'preserve',
    moduleDetection: 'force',
    paths: {
      'kafka-muster': source('src/index.ts'),
      'kafka-muster/workflow': source('workflows/public.ts'),
      'kafka-muster/testing': source('src/testing.ts'),
    },
  };
  const project = join(folder, 'tsconfig.json');
  const include = source('examples');
  const config = { extends: join(root, 'tsconfig.json'), compilerOptions, files, include };
  writeFileSync(project, JSON.stringify(config));
  const args = [require.resolve('typescript/bin/tsc'), '--project', project, '--pretty', 'false'];
  return new Promise<string[]>((resolve) => {
    execFile(process.execPath, args, { cwd: root }, (_error, stdout, stderr) =>
      resolve((stdout + stderr).split('\n').filter(Boolean)),
    );
  });
}

test('the examples and every TypeScript block of the manual compile against the package', async () => {
  const typescript = blocks.filter(({ language }) => ['ts', 'typescript'].includes(language));
  expect(typescript.length).toBeGreaterThan(0);
  // Shows that the compiler ran, and that the package's types are not `any`.
  const code = `import { defineConfig } from 'kafka-muster'; defineConfig(1);`;
  const planted = writeBlock({ place: 'planted', code }, 'ts');

  const complaints = await compile([
    planted,
    ...typescript.map((block) => writeBlock(block, 'ts')),
  ]);
  expect(complaints).toEqual([expect.stringContaining(relative(root, planted))]);
}, 300_000);

const configurations = blocks.filter(
  ({ language, code }) => ['yaml', 'yml'].includes(language) && /^groups:\s*\n(?!\s*-)/m.test(code),
);

test.each(configurations)('the configuration at $place loads', async (block) => {
  const variables = [...block.code.matchAll(/\$\{(\w+)\}/g)];
  // Valid as an address, a name or a secret.
  const env = Object.fromEntries(variables.map(([, name]) => [name, 'localhost:1']));
  const { groups } = await loadConfig(writeBlock(block, 'yaml'), env);
  expect(groups.size).toBeGreaterThan(0);
});

import path from 'node:path';
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';

const COLLECT = ['src/core', 'src/config', 'src/kafka'];
const ACTIVITIES = [...COLLECT, 'src/collect', 'workflows'];
const RUNTIME = [...ACTIVITIES, 'activities'];

/** What each folder may import, beside itself. docs/architecture.md gives the reasons. */
const LAYERS = {
  'src/core': { folders: [], packages: /^$/ },
  'src/config': { folders: ['src/core'] },
  'src/kafka': { folders: ['src/core'] },
  'src/collect': { folders: COLLECT, banned: /^@temporalio\// },
  activities: { folders: ACTIVITIES },
  workflows: {
    folders: ['src/core'],
    typesFrom: ['activities'],
    packages: /^(@temporalio\/(workflow|common)|zod)$/,
  },
  'src/runtime': { folders: RUNTIME },
  'src/dev': { folders: ['src/core'] },
  'src/cli': { folders: ['src/core', 'src/config', 'src/runtime', 'src/dev'] },
};

const within = (file, folder) => file === folder || file.startsWith(`${folder}/`);
const fromRoot = (file) => path.relative(import.meta.dirname, file).replaceAll(path.sep, '/');

function mayImport(layer, file, source, typesOnly) {
  const { folders, typesFrom = [], packages, banned } = LAYERS[layer];
  if (source.startsWith('.')) {
    const target = fromRoot(path.resolve(path.dirname(file), source));
    const allowed = [layer, 'package.json', ...folders, ...(typesOnly ? typesFrom : [])];
    return allowed.some((folder) => within(target, folder));
  }
  if (within(source, 'kafkajs')) return layer === 'src/kafka';
  return (packages?.test(source) ?? true) && (typesOnly || !banned?.test(source));
}

const importDirections = {
  create(context) {
    const layer = Object.keys(LAYERS).find((name) => within(fromRoot(context.filename), name));
    const check = (node) => {
      const source = node.source?.value;
      const typesOnly = (node.importKind ?? node.exportKind) === 'type';
      if (!layer || typeof source !== 'string') return;
      if (mayImport(layer, context.filename, source, typesOnly)) return;
      context.report({ node, message: `${layer} may not import ${source}.` });
    };
    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportAllDeclaration: check,
      ExportNamedDeclaration: check,
    };
  },
};

export default defineConfig(
  { ignores: ['dist', '.build', '**/.muster'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: {
      eqeqeq: 'error',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_' }],
    },
  },
  {
    files: ['{src,workflows,activities}/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { muster: { rules: { 'import-directions': importDirections } } },
    rules: {
      'muster/import-directions': 'error',
      '@typescript-eslint/consistent-type-imports': ['error', { disallowTypeAnnotations: false }],
      '@typescript-eslint/explicit-module-boundary-types': 'error',
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-misused-promises': 'error',
    },
  },
  { files: ['**/*.{js,cjs}'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['test/**'],
    languageOptions: { globals: globals.jest },
    rules: {
      '@typescript-eslint/no-require-imports': 'off',
      '@typescript-eslint/no-explicit-any': 'off',
    },
  },
);

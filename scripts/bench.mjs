// Runs the benchmarks in bench/. See docs/performance.md.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { installDependencies, root, runNode } from './lib/project.mjs';
import { quickBuild } from './lib/quick-build.mjs';

installDependencies();
const args = process.argv.slice(2);
const copy = await quickBuild(['bench', 'test/support']);
if (!args.includes('--small') && !args.includes('--help')) {
  // Figures come from the code that ships, not from the tests' quicker compiler.
  const exitCode = await runNode([join(root, 'scripts/build.mjs')]);
  if (exitCode !== 0) process.exit(exitCode);
  cpSync(join(root, 'dist'), join(copy, 'dist'), { recursive: true });
}
process.exitCode = await runNode([join(copy, 'dist/bench/main.js'), ...args]);

import { join } from 'node:path';
import { installDependencies, runNode } from './lib/project.mjs';
import { quickBuild } from './lib/quick-build.mjs';

installDependencies();
const copy = await quickBuild(['demo', 'test/support']);
process.exitCode = await runNode([join(copy, 'dist/demo/main.js'), ...process.argv.slice(2)]);

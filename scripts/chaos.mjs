import { join } from 'node:path';
import { installDependencies, runNode } from './lib/project.mjs';
import { quickBuild } from './lib/quick-build.mjs';

installDependencies();
const copy = await quickBuild(['test/chaos', 'test/support']);
process.exitCode = await runNode([join(copy, 'dist/test/chaos/main.js'), ...process.argv.slice(2)]);

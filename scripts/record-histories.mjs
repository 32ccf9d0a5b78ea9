// Records this version's workflow histories for test/replay. See docs/workflows.md.
import { join } from 'node:path';
import { installDependencies, runNode } from './lib/project.mjs';
import { quickBuild } from './lib/quick-build.mjs';

installDependencies();
const copy = await quickBuild(['test/support', 'test/replay']);
process.exitCode = await runNode([join(copy, 'dist/test/replay/record.js')]);

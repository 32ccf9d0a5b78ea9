// Arguments go to jest: `npm test -- test/unit`, `npm test -- -t "stand-by"`.
import { join } from 'node:path';
import { installDependencies, root, runNode } from './lib/project.mjs';

installDependencies();
const jest = join(root, 'node_modules', 'jest', 'bin', 'jest.js');
process.exitCode = await runNode([jest, ...process.argv.slice(2)]);

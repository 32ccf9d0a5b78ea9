#!/usr/bin/env node
import { exit, reportFailure } from './exit';
import { buildProgram } from './program';

buildProgram()
  .parseAsync()
  .then(() => Number(process.exitCode ?? 0), reportFailure)
  .then(exit, () => process.exit(1));

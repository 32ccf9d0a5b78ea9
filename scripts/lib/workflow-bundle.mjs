import { join } from 'node:path';

/** The code that a worker loads from `workflow-bundle.js`, made from the JavaScript in `dist`. */
export async function bundleWorkflows(dist) {
  const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
  const { code } = await bundleWorkflowCode({
    workflowsPath: join(dist, 'workflows', 'index.js'),
    logger: new DefaultLogger('WARN'),
  });
  return code;
}

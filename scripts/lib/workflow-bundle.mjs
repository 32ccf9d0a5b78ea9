import { join } from 'node:path';

/** The modules in `dist` from which the bundle is made. */
export function bundleEntries(dist) {
  return {
    workflowsPath: join(dist, 'workflows', 'index.js'),
    payloadConverterPath: join(dist, 'workflows', 'payload-converter.js'),
  };
}

/** The code that a worker loads from `workflow-bundle.js`, made from the JavaScript in `dist`. */
export async function bundleWorkflows(dist) {
  const { bundleWorkflowCode, DefaultLogger } = await import('@temporalio/worker');
  const { code } = await bundleWorkflowCode({
    ...bundleEntries(dist),
    logger: new DefaultLogger('WARN'),
  });
  return code;
}

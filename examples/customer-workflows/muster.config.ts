import { defineConfig, defineGroup, NonRetryableError } from 'kafka-muster';
import { z } from 'zod';
import { workflowWorker } from '../workflow-worker';

export default defineConfig({
  temporal: { taskQueue: 'customer-workflows' },
  worker: workflowWorker('loyalty', require.resolve('./workflows.ts')),
  groups: {
    loyalty: defineGroup({
      topics: ['purchases'],
      schema: z.object({ cents: z.int().positive() }),
      deadLetterTopic: 'purchases.dead',
      // The key is the customer: each one's purchases stay in order, and none waits for another's.
      order: 'key',
      concurrency: 20,
      async handle({ key, value }, { signalWithStart }) {
        if (!key) throw new NonRetryableError('A purchase needs its customer as the key.');
        await signalWithStart('customer', {
          workflowId: `customer-${key}`,
          taskQueue: 'loyalty',
          signal: 'purchase',
          signalArgs: [value],
        });
      },
    }),
  },
});

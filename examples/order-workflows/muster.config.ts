import { defineConfig, defineGroup } from 'kafka-muster';
import { z } from 'zod';
import { workflowWorker } from '../workflow-worker';

export default defineConfig({
  temporal: { taskQueue: 'order-workflows' },
  worker: workflowWorker('fulfilment', require.resolve('./workflows.ts')),
  groups: {
    fulfilment: defineGroup({
      topics: ['orders'],
      schema: z.object({ id: z.string(), cents: z.int().positive() }),
      deadLetterTopic: 'orders.dead',
      // Each order has its own workflow, so none need wait for another.
      order: 'none',
      concurrency: 20,
      async handle({ value: order }, { startWorkflow, log }) {
        const { workflowId } = await startWorkflow('fulfil', {
          taskQueue: 'fulfilment',
          args: [order],
        });
        log.info({ order: order.id, workflowId }, 'fulfilling');
      },
    }),
  },
});

import { defineConfig, defineGroup } from 'kafka-muster';
import { z } from 'zod';

const payment = z.object({ id: z.string(), cents: z.int(), currency: z.enum(['EUR', 'GBP']) });

/** Stands in for a look-up in a database or a service. */
async function euroRate(currency: 'EUR' | 'GBP') {
  return { EUR: 1, GBP: 1.2 }[currency];
}

export default defineConfig({
  temporal: { taskQueue: 'enricher' },
  groups: {
    enricher: defineGroup({
      topics: ['payments'],
      schema: payment,
      deadLetterTopic: 'payments.dead',
      // The output and the offset commit together: each payment is in the output exactly once.
      transactional: true,
      async handle({ key, value, headers }, { send }) {
        const euroCents = Math.round(value.cents * (await euroRate(value.currency)));
        const enriched = JSON.stringify({ ...value, euroCents });
        await send('payments.enriched', [{ key, value: enriched, headers }]);
      },
    }),
    ledger: defineGroup({
      topics: ['payments.enriched'],
      schema: payment.extend({ euroCents: z.int() }),
      handle: ({ value }, { log }) => log.info({ payment: value }, 'booked'),
    }),
  },
});

const { z } = require('zod');

module.exports = z.object({
  id: z.string(),
  cents: z.int(),
  paid: z.boolean(),
  items: z.array(z.object({ sku: z.string(), quantity: z.int(), note: z.string() })),
});

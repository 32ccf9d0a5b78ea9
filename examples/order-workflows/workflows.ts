import { sleep } from '@temporalio/workflow';

export async function fulfil(order: { id: string; cents: number }) {
  await sleep('1s'); // Charging, picking and shipping would be activities here.
  return `Shipped order ${order.id}, worth ${order.cents} cents.`;
}

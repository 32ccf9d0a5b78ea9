import { continueAsNew, defineQuery, setHandler, workflowInfo } from '@temporalio/workflow';
import { openInbox, type InboxState } from 'kafka-muster/workflow';

type Purchase = { cents: number };

export async function customer(points = 0, carried?: InboxState<Purchase>): Promise<void> {
  const purchases = openInbox<Purchase>('purchase', carried);
  setHandler(defineQuery<number>('points'), () => points);

  while (!workflowInfo().continueAsNewSuggested) {
    const { cents } = await purchases.next();
    points += Math.floor(cents / 100);
  }
  await continueAsNew<typeof customer>(points, purchases.carry());
}

export type { Delivery } from '../src/core/delivery';
export { openInbox, type Inbox, type InboxState } from './inbox';

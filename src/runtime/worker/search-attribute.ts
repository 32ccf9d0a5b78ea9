import type { Client } from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import type { Logger } from 'pino';
import { GROUP_SEARCH_ATTRIBUTE } from '../../core/collector';
import { errorText } from '../../core/errors';

const KEYWORD = temporal.api.enums.v1.IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD;
const ANSWER_WITHIN_MS = 3000;

/**
 * Whether collectors can set the group search attribute, after registering it if Muster may.
 * Temporal Cloud and locked-down servers refuse that, and collectors then do without.
 */
export async function ensureSearchAttribute(client: Client, log: Logger): Promise<boolean> {
  const { namespace } = client.options;
  const call = <T>(send: () => Promise<T>): Promise<T> =>
    client.withDeadline(Date.now() + ANSWER_WITHIN_MS, send);
  // Unlike the operator service, a query is open to anyone who may read the namespace.
  const query = (): Promise<unknown> =>
    call(() => client.workflow.count(`${GROUP_SEARCH_ATTRIBUTE} = 'muster'`));
  const register = (): Promise<unknown> =>
    call(() =>
      client.connection.operatorService.addSearchAttributes({
        namespace,
        searchAttributes: { [GROUP_SEARCH_ATTRIBUTE]: KEYWORD },
      }),
    );

  try {
    // Another worker may be registering it at this moment, so the last query decides either way.
    await query().catch(() => register().then(query, query));
    return true;
  } catch (error) {
    log.debug(
      { error: errorText(error) },
      `the search attribute ${GROUP_SEARCH_ATTRIBUTE} is not in use`,
    );
    return false;
  }
}

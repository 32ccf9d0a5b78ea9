import type { ReportOptions } from '../options';
import { describeBounds } from '../status-text';
import { report } from '../terminal';
import { withClient } from '../with-client';

export async function scale(
  group: string,
  options: ReportOptions & { min?: number; max?: number; clear?: boolean },
): Promise<void> {
  const bounds = options.clear ? { min: null, max: null } : { min: options.min, max: options.max };
  const result = await withClient(options, (client) => client.scale(group, bounds));
  report(options.json, result, () => {
    if (!result.override) return ['The observer has been told, and acts on it when a worker runs.'];
    const override = describeBounds(result.override);
    if (!override) return [`Group ${group} scales as it is configured.`];
    return [`Group ${group} runs with ${override}, until \`muster scale ${group} --clear\`.`];
  });
}

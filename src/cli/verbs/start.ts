import type { ReportOptions } from '../options';
import { report } from '../terminal';
import { withClient } from '../with-client';

export async function start(
  group: string,
  options: ReportOptions & { count: number },
): Promise<void> {
  const result = await withClient(options, (client) => client.start(group, options));
  report(options.json, result, () => [
    ...result.started.map((id) => `Started ${id}.`),
    ...(result.workerPolling ? [] : ['No worker is running: collecting begins with `muster run`.']),
  ]);
}

import { loadConfig } from '../../config/load';
import { createLogger } from '../../runtime/log';
import { createMetrics } from '../../runtime/metrics/metrics';
import { parseListenAddress, serveMetrics } from '../../runtime/metrics/server';
import { startWorker } from '../../runtime/worker/start';
import { installTemporalRuntime } from '../../runtime/worker/temporal-runtime';
import { interruptSignal, untilAborted } from '../interrupt';
import type { WorkerOptions } from '../options';

export async function run(options: WorkerOptions): Promise<void> {
  const address = options.metrics === undefined ? undefined : parseListenAddress(options.metrics);
  const config = await loadConfig(options.config);
  const logger = createLogger({ format: options.logFormat, level: options.logLevel });
  const metrics = createMetrics();
  const interrupted = interruptSignal();

  let whyNotReady = (): string | undefined => 'The worker is starting.';
  const server =
    address && (await serveMetrics({ ...address, metrics, whyNotReady: () => whyNotReady() }));
  if (server) logger.info({ host: server.host, port: server.port }, 'serving metrics');

  installTemporalRuntime(logger);
  const worker = await startWorker(config, { observer: options.observer, logger, meters: metrics });
  metrics.countSeats(() => worker.seats());
  whyNotReady = () => (worker.ready() ? undefined : 'The worker is not taking collectors.');

  await Promise.race([worker.stopped, untilAborted(interrupted)]);
  await worker.stop();
  await server?.close();
}

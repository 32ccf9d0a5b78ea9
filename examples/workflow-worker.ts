import { loadClientConnectConfig } from '@temporalio/envconfig';

/**
 * Runs an example's own workflows inside the Muster worker, so that one command runs everything.
 * In production they would more likely have a Temporal worker of their own.
 */
export function workflowWorker(taskQueue: string, workflowsPath: string) {
  let stop = async () => {};
  return {
    async onStart() {
      // Loaded here, because every `muster` command reads the configuration.
      const { NativeConnection, Worker } = await import('@temporalio/worker');
      const { connectionOptions, namespace } = loadClientConnectConfig();
      const connection = await NativeConnection.connect(connectionOptions);
      const worker = await Worker.create({ connection, namespace, taskQueue, workflowsPath });
      const running = worker.run();
      stop = async () => {
        worker.shutdown();
        await running;
        await connection.close();
      };
    },
    onStop: () => stop(),
  };
}

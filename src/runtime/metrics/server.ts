import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { errorText, MusterError } from '../../core/errors';
import type { Metrics } from './metrics';

export interface ListenAddress {
  host: string;
  port: number;
}

export interface MetricsServerOptions extends ListenAddress {
  metrics: Metrics;
  /** Why the worker cannot take collectors now, or nothing when it can. */
  whyNotReady(): string | undefined;
}

export interface MetricsServer extends ListenAddress {
  close(): Promise<void>;
}

/** `HOST:PORT`, `[IPV6]:PORT`, or a port alone, which means loopback. */
export function parseListenAddress(text: string): ListenAddress {
  const match = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(text.trim());
  const port = Number(match?.[3]);
  if (match && port <= 65_535) return { host: match[1] || match[2] || '127.0.0.1', port };
  throw new MusterError({
    code: 'MUSTER_METRICS_ADDRESS_INVALID',
    message: `The metrics address ${JSON.stringify(text)} is not HOST:PORT.`,
    nextStep: 'Use 127.0.0.1:9464, or 0.0.0.0:9464 to serve other machines.',
    retryable: false,
  });
}

/** Serves `/metrics`, `/healthz` and `/readyz`. */
export async function serveMetrics(options: MetricsServerOptions): Promise<MetricsServer> {
  const { host, port } = options;
  const server = createServer((request, response) => {
    answer(request.url?.split('?')[0], response, options).catch((error: unknown) => {
      sendText(response, 500, errorText(error));
    });
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (cause) {
    throw new MusterError({
      code: 'MUSTER_METRICS_LISTEN_FAILED',
      message: `Cannot serve metrics on ${host}:${port}: ${errorText(cause)}.`,
      nextStep: 'Give --metrics a free port on an address of this machine.',
      retryable: false,
      cause,
    });
  }
  return {
    host,
    port: (server.address() as AddressInfo).port,
    async close() {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}

async function answer(
  path: string | undefined,
  response: ServerResponse,
  { metrics, whyNotReady }: MetricsServerOptions,
): Promise<void> {
  if (path === '/metrics') {
    const body = await metrics.render();
    response.writeHead(200, { 'content-type': metrics.contentType }).end(body);
  } else if (path === '/healthz') {
    // Liveness ignores both servers: restarting a worker in their outage would stop its collectors.
    sendText(response, 200, 'ok');
  } else if (path === '/readyz') {
    const reason = whyNotReady();
    sendText(response, reason === undefined ? 200 : 503, reason ?? 'ready');
  } else {
    sendText(response, 404, 'Try /metrics, /healthz or /readyz.');
  }
}

function sendText(response: ServerResponse, status: number, text: string): void {
  response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8' }).end(`${text}\n`);
}

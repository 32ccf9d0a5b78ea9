import { Client, Connection, isGrpcServiceError } from '@temporalio/client';
import type { TemporalConfig } from '../config/resolved';
import { errorText, MusterError } from '../core/errors';

const CONNECT_WITHIN_MS = 5000;
const GRPC = { notFound: 5, permissionDenied: 7, unauthenticated: 16 };

export interface Temporal {
  /** For Muster's own workflows, whose payloads are always plain JSON. */
  client: Client;
  /** For the workflows that handlers start: it has the configured `dataConverter`. */
  handlerClient: Client;
  close(): Promise<void>;
}

export type TemporalConnectionOptions = Pick<
  TemporalConfig,
  'address' | 'tls' | 'apiKey' | 'metadata'
>;

export function connectionOptions(config: TemporalConfig): TemporalConnectionOptions {
  const { address, tls, apiKey, metadata } = config;
  // Temporal Cloud routes a request that has an API key by this header.
  const routing: Record<string, string> =
    apiKey === undefined ? {} : { 'temporal-namespace': config.namespace };
  return { address, tls, apiKey, metadata: { ...routing, ...metadata } };
}

/** Resolves once the server has answered for the namespace; otherwise names what is wrong. */
export async function connectTemporal(config: TemporalConfig): Promise<Temporal> {
  const { namespace, dataConverter } = config;
  const connection = Connection.lazy({
    ...connectionOptions(config),
    connectTimeout: CONNECT_WITHIN_MS,
    // No hidden retries: they mask an outage, and one that falls due after `close` throws.
    interceptors: [],
    // Left alone, gRPC waits up to two minutes before it notices that an outage is over.
    channelArgs: { 'grpc.max_reconnect_backoff_ms': 2000 },
  });
  try {
    await checkNamespace(connection, config);
    return {
      client: new Client({ connection, namespace }),
      handlerClient: new Client({ connection, namespace, dataConverter }),
      close: () => connection.close(),
    };
  } catch (error) {
    await connection.close();
    throw error;
  }
}

async function checkNamespace(connection: Connection, config: TemporalConfig): Promise<void> {
  try {
    await connection.withDeadline(Date.now() + CONNECT_WITHIN_MS, () =>
      connection.workflowService.describeNamespace({ namespace: config.namespace }),
    );
  } catch (error) {
    throw temporalError(config, error);
  }
}

/** A failed request to Temporal, as an error that names the server and the next step. */
export function temporalError({ address, namespace }: TemporalConfig, cause: unknown): MusterError {
  const grpc = isGrpcServiceError(cause) ? cause : undefined;
  const detail = errorText(grpc?.details ?? cause, 300).replace(
    /[.\s]*(Resolution note:.*)?$/s,
    '',
  );
  if (grpc?.code === GRPC.notFound) {
    return new MusterError({
      code: 'MUSTER_TEMPORAL_NAMESPACE_UNKNOWN',
      message: `Temporal at ${address} has no namespace "${namespace}".`,
      nextStep: 'Correct temporal.namespace, or create the namespace.',
      retryable: false,
      cause,
    });
  }
  if (grpc?.code === GRPC.permissionDenied || grpc?.code === GRPC.unauthenticated) {
    return new MusterError({
      code: 'MUSTER_TEMPORAL_DENIED',
      message: `Temporal at ${address} refused access to the namespace "${namespace}": ${detail}.`,
      nextStep: 'Check temporal.apiKey, or the client certificate in temporal.tls.',
      retryable: false,
      cause,
    });
  }
  return new MusterError({
    code: 'MUSTER_TEMPORAL_UNREACHABLE',
    message: `Cannot reach Temporal at ${address}: ${detail}.`,
    nextStep: 'Check that it runs, and that temporal.address and temporal.tls match it.',
    retryable: true,
    cause,
  });
}

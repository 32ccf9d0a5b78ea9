import type { SignalWithStartOptions, StartWorkflowOptions } from '../../config/effect-types';

export type StartRequest = Omit<StartWorkflowOptions, 'record'> & { workflowId: string };
export type SignalRequest = Omit<SignalWithStartOptions, 'record'>;

/**
 * How handlers reach Temporal. Each call is one try, given up when `signal` aborts. It rejects
 * with a retryable `MusterError` if Temporal is out or asks to slow down, which may be waited out.
 */
export interface WorkflowGateway {
  /** A workflow with this id that had been started before counts as success. */
  start(type: string, request: StartRequest, signal: AbortSignal): Promise<void>;
  signalWithStart(type: string, request: SignalRequest, signal: AbortSignal): Promise<void>;
}

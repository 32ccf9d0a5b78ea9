import type { Logger } from 'pino';
import type { HandlerEffects, RecordPosition } from '../../config/effect-types';
import type { CollectorContext } from '../../config/handler';
import { MusterError } from '../../core/errors';
import type { Trouble } from '../../core/seat';
import type { CallEffects, Call as EffectsCall } from '../effects/effects';
import type { Pipeline } from './pipeline';
import type { Task } from './task';

/**
 * One attempt at a task. There is one for every record, so all that a handler may not use (the
 * signal, the effects) is made only when asked for.
 */
export class Call implements EffectsCall {
  record: RecordPosition | undefined = undefined;
  /** While `decode` or `schema` is at work, the index of its record. */
  decoding: number | undefined = undefined;
  effects: CallEffects | undefined = undefined;
  /** Why it was aborted. */
  abortedBy: Error | undefined = undefined;
  /** Aborted through no fault of the record, so the attempt does not count. */
  interrupted = false;
  isOver = false;
  /** Set while the call waits for a server, when its time limit stands still. */
  waiting: (Trouble & { count: number; fromMs: number }) | undefined = undefined;
  private controller: AbortController | undefined = undefined;

  constructor(
    readonly pipeline: Pipeline,
    readonly task: Task,
    /** Moves on by the time spent `waiting`. */
    public startedAtMs: number,
  ) {}

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.abortedBy) this.controller.abort(this.abortedBy);
    return this.controller.signal;
  }

  abort(reason: Error): void {
    this.abortedBy ??= reason;
    this.controller?.abort(reason);
  }

  interrupt(reason: Error): void {
    this.interrupted = true;
    this.abort(reason);
  }

  openEffects(): CallEffects {
    // Nothing would wait for an effect begun now, so it is refused.
    if (this.isOver && !this.effects) this.abort(usedTooLate());
    return (this.effects ??= this.pipeline.effects.forCall(this));
  }

  backPressure(error: string): () => void {
    const { clock } = this.pipeline.scope;
    const { offset } = this.task;
    this.waiting ??= { offset, error, sinceMs: Date.now(), count: 0, fromMs: clock.now() };
    const { waiting } = this;
    waiting.count++;
    this.pipeline.waitChanged();
    return () => {
      if (--waiting.count > 0) return;
      this.startedAtMs += clock.now() - waiting.fromMs;
      this.waiting = undefined;
      this.pipeline.waitChanged();
    };
  }
}

/** What a handler sees of its call. Getters, so that it can be destructured and yet costs little. */
export class CallContext implements CollectorContext {
  readonly collector: string;
  readonly attempt: number;
  readonly #call: Call;

  constructor(call: Call) {
    this.collector = call.pipeline.scope.collector;
    this.attempt = call.task.failures + 1;
    this.#call = call;
  }

  get log(): Logger {
    return this.#call.pipeline.log;
  }

  get signal(): AbortSignal {
    return this.#call.signal;
  }

  get send(): HandlerEffects['send'] {
    return this.#call.openEffects().send;
  }

  get startWorkflow(): HandlerEffects['startWorkflow'] {
    return this.#call.openEffects().startWorkflow;
  }

  get signalWithStart(): HandlerEffects['signalWithStart'] {
    return this.#call.openEffects().signalWithStart;
  }
}

function usedTooLate(): MusterError {
  return new MusterError({
    code: 'MUSTER_CONTEXT_MISUSED',
    message: 'A context was used after its handler had returned.',
    nextStep: 'Use the context of the call in progress, or that of `flush`.',
    retryable: false,
  });
}

/** The reason of an aborted `context.signal`. */
export function callEnded(message: string): MusterError {
  return new MusterError({
    code: 'MUSTER_CALL_ABORTED',
    message,
    nextStep: 'Stop working: unfinished records are delivered again.',
    retryable: true,
  });
}

export type { CheckResult } from './check';
export type { MusterClientOptions } from './client';
export type { PauseResult, ScaleBounds, ScaleResult, StartResult, StopResult } from './control';
export type { DeadLetterList, DeadLetterOptions, ListedDeadLetter } from './dead-letters';
export type { Finding } from './finding';
export type { GroupStatus, PartitionStatus } from './group-status';
export type { RedriveOptions, RedriveProgress, RedriveResult } from './redrive';
export type { ResetOptions, ResetResult } from './reset';
export type { Status, WatchOptions } from './status';

import type { GroupMeters, Meters } from '../../core/meters';

const ignore = (): void => undefined;

const noGroupMeters: GroupMeters = {
  handled: ignore,
  handlerTime: ignore,
  retried: ignore,
  deadLettered: ignore,
  rebalanced: ignore,
};

export const noMeters: Meters = { group: () => noGroupMeters, observed: ignore, scaled: ignore };

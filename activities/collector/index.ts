import { holdSeat } from './hold';
import { joinGroup, type JoinOptions } from './join';
import type { CollectorActivities } from './types';

export interface CollectorActivitiesByQueue {
  shared: Pick<CollectorActivities, 'join' | 'knownGroups'>;
  own: Pick<CollectorActivities, 'join' | 'hold' | 'leave'>;
}

export function createCollectorActivities(options: JoinOptions): CollectorActivitiesByQueue {
  const { config, seats } = options;
  return {
    shared: {
      join: (request) => joinGroup(options, request, { mayRefer: true }),
      knownGroups: () => Promise.resolve([...config.groups.keys()]),
    },
    own: {
      join: (request) => joinGroup(options, request, { mayRefer: false }),
      hold: (request) => holdSeat(seats, request, { leave: false }),
      leave: (request) => holdSeat(seats, request, { leave: true }),
    },
  };
}

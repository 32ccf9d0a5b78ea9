import { systemClock, type Clock } from '../pipeline/clock';
import { startCollecting } from '../pipeline/collecting';
import type { Seat, SeatOptions } from '../seat';
import { Member } from './member';

/** Returns at once, and joins the group in the background. */
export function openMemberSeat(options: SeatOptions, clock: Clock = systemClock): Seat {
  return new Member(options, (lease) => startCollecting(options, lease, clock), clock);
}

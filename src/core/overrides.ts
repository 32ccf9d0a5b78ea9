/** What signals have changed about one group. It outlives workers and their configuration. */
export interface GroupOverride {
  paused?: true;
  min?: number;
  max?: number;
  /** Until then the observer runs no collector for the group and leaves its offsets alone. */
  heldUntilMs?: number;
}

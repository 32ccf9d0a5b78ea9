/** The replica id of a client that is not a broker. */
export const CONSUMER = -1;
export const READ_COMMITTED = 1;
export const NO_EPOCH = -1;

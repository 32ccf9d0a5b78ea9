import { findGroup, resolveConfig } from '../../src/config/resolve';

/** One group's options, checked and with their defaults. */
export function resolveGroup(name: string, options: unknown) {
  return findGroup(resolveConfig({ groups: { [name]: options } }, { env: {} }), name);
}

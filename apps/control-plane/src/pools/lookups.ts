import type { Lookup } from '#reconciler';
import type { Config } from '../config/config.js';
import type { Payloads } from './payloads.js';

export function configuredLookups(_config: Config, _payloads: Payloads) {
  return { types: new Set<string>(), for: (_pool: string) => new Map<string, Lookup>() };
}

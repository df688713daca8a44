import { MAX_TEXT_LENGTH } from '#protocol';
import { lookUpOverHttp } from '#providers';
import type { Answer, Lookup } from '#reconciler';
import type { Config } from '../config/config.js';
import type { Payloads } from './payloads.js';

/** The config file's lookups, as one pool's reconciler takes them. */
export function lookupsFor(pool: string, { lookups }: Config, payloads: Payloads): Map<string, Lookup> {
  return new Map(
    [...lookups].map(([type, { provider, ...http }]) => {
      const lookup: Lookup = async ({ key, runId, input }, signal) => {
        const effect = await payloads.unpack(pool, (open) => ({ key, runId, input: open(input) }), {
          mayRefuse: false,
        });
        const answer = await lookUpOverHttp(http, effect, signal);
        const reported = { result: answer.result, providerId: answer.providerId?.slice(0, MAX_TEXT_LENGTH) };
        return payloads.packReceipt(pool, reported, (receipt) => Promise.resolve({ ...answer, ...receipt } as Answer));
      };
      return [type, Object.assign(lookup, { provider })];
    }),
  );
}

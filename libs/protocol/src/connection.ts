import { systemRuntime } from '#runtime';
import { DRILL } from './drill.js';
import { HandbackError } from './errors.js';
import { grpcDialer } from './grpc-dialer.js';
import { Link, type LinkOptions } from './link.js';
import { DEFAULT_GRPC_PORT, DEFAULT_POOL } from './methods.js';

export interface ConnectionOptions {
  /**
   * The control plane's gRPC `host:port`. Give one for each replica, as a list or with commas, unless a load
   * balancer stands in front of them. Default: `HANDBACK_ADDRESS`, or else `127.0.0.1:7421`.
   */
  address?: string | readonly string[];
  /** Default: `HANDBACK_POOL`, or else `default`. */
  pool?: string;
}

export const POOL_NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/;
export const POOL_NAME_RULE =
  'up to 64 letters, digits, dots, dashes and underscores, beginning with a letter or digit';

/** Checks the options at once, and connects on the first call. */
export function openLink(options: ConnectionOptions, behaviour: Pick<LinkOptions, 'idleMs' | 'onTrouble'>): Link {
  const address =
    DRILL?.address ?? options.address ?? (process.env.HANDBACK_ADDRESS || `127.0.0.1:${DEFAULT_GRPC_PORT}`);
  const pool = DRILL?.pool ?? options.pool ?? (process.env.HANDBACK_POOL || DEFAULT_POOL);
  const addresses = String(address)
    .split(',')
    .map((it) => it.trim());
  const malformed = addresses.find((it) => !/^[^\s/]+:\d+$/.test(it));
  if (malformed !== undefined) {
    const advice = `Give the control plane's gRPC host and port, such as 127.0.0.1:${DEFAULT_GRPC_PORT}.`;
    throw new HandbackError('INVALID_OPTION', `"${malformed}" is not an address. ${advice}`);
  }
  if (!POOL_NAME.test(pool))
    throw new HandbackError('INVALID_OPTION', `"${pool}" is not a pool name. Use ${POOL_NAME_RULE}.`);
  return new Link({ addresses, dial: grpcDialer(pool), runtime: systemRuntime, ...behaviour });
}

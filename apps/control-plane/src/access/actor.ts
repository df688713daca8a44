import { ANONYMOUS } from '#domain';
import { HandbackError } from '#protocol';
import type { Served } from '../calls/operations.js';
import { withoutPayloads } from './hide-payloads.js';
import { PERMISSIONS, SEES_PAYLOADS, type Role } from './permissions.js';

export const EVERY_POOL = '*';

export const forbidden = (message: string): HandbackError => new HandbackError('FORBIDDEN', message);

/** Whoever an access token stands for, and what they may do. */
export class Actor {
  private readonly granted = new Map<Served, Served>();

  constructor(
    readonly name: string,
    readonly roles: readonly Role[],
    private readonly pools: readonly string[],
  ) {}

  mayUse(pool: string): boolean {
    return this.pools.includes(EVERY_POOL) || this.pools.includes(pool);
  }

  mustHavePool(pool: string): void {
    if (this.mayUse(pool)) return;
    const wanted = pool === EVERY_POOL ? 'This needs every pool ("*")' : `This is the pool ${pool}`;
    throw forbidden(
      `${wanted}, and the access token of ${this.name} is for ${this.pools.join(', ')}. ` +
        `Check the pool, or add it to actors.${this.name}.pools in the control plane's config file.`,
    );
  }

  /** Gives those of its roles that are among `allowed`. `what` begins a sentence. */
  mustHaveRole(allowed: readonly Role[], what: string): Role[] {
    const held = this.roles.filter((role) => allowed.includes(role));
    if (held.length > 0) return held;
    if (allowed.includes('replica')) throw forbidden(`${what} is for replicas of the control plane alone.`);
    throw forbidden(
      `${what} needs the role ${allowed.join(' or ')}, and ${this.name} has ${this.roles.join(', ')}. ` +
        `Use another access token, or add the role to actors.${this.name}.roles in the control plane's config file.`,
    );
  }

  /** The operation as this actor may have it. It is worked out once, since every call comes through here. */
  grant(served: Served): Served {
    const known = this.granted.get(served);
    if (known) return known;
    // Only a role that may make the call counts: a worker that is also a reader sees its claims, and not the log's.
    const held = this.mustHaveRole(PERMISSIONS[served.method], served.method);
    const granted = held.some((role) => SEES_PAYLOADS.includes(role)) ? served : withoutPayloads(served);
    this.granted.set(served, granted);
    return granted;
  }

  /** What to record as the `operator`. Nothing vouches for the name that a caller gives, so it never stands alone. */
  signature(given: string | undefined): string {
    if (given === undefined || given === this.name) return this.name;
    return this.name === ANONYMOUS ? given : `${this.name} (for ${given})`;
  }
}

export const ACCESS_TOKEN = /^[\x21-\x7e]{32,1024}$/;
export const ACCESS_TOKEN_RULE = '32 to 1,024 printable ASCII characters, with no space';

/** The names left out are those that events have when no token is behind them. */
export const ACTOR_NAME = /^(?!(anonymous|handback|gateway|restore)$)[a-z0-9][\w.@-]{0,63}$/i;
export const ACTOR_NAME_RULE =
  'up to 64 letters, digits and the signs . _ @ -, other than anonymous, handback, gateway and restore';

/** Trying again with the same access token would not help. */
export const isAccessRefusal = (code: unknown): boolean => code === 'UNAUTHENTICATED' || code === 'FORBIDDEN';

export const isLoopback = (host: string): boolean => /^(localhost|127(\.\d{1,3}){3}|\[?::1]?)$/i.test(host);

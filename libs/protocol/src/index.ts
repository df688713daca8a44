export * from './connection.js';
export * from './errors.js';
export * from './grpc-dialer.js';
export * from './json.js';
export * from './limits.js';
export * from './link.js';
export * from './methods.js';
export * from './stream.js';
export type * as wire from './wire.js';

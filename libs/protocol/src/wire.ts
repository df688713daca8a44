export type * from './generated/handback/v1/audit.js';
export type * from './generated/handback/v1/common.js';
export type * from './generated/handback/v1/effects.js';
export type * from './generated/handback/v1/runs.js';
export type * from './generated/handback/v1/workers.js';
export type * from './generated/handback/v1/gateway.js';

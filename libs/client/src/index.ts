export { HandbackError } from '#protocol';
export { Client, RunFailed } from './client.js';
export type { ClientOptions, RunId, RunStatus, SubmitOptions } from './client.js';

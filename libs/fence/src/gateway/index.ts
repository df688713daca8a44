export { Gateway, type Ledger } from './gateway.js';
export type { Incoming, Provider } from './provider-request.js';

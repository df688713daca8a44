export { defineMutation, type Mutation, type MutationOptions } from './mutation.js';
export { BrowserSession, type SessionOptions } from './session.js';

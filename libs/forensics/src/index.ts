export * from './deploys.js';
export type { EventAt } from './event-at.js';
export { explain, type Explanation, type OpenCall } from './explain.js';
export { Names } from './names.js';
export { Relevant, type Subject } from './relevant.js';
export { sentenceOf } from './sentences.js';
export { withoutPayloads } from './event-at.js';
export { count, duration } from './words.js';

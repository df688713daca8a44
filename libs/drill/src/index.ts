export { Checker, describeBreach, verifyEvents, type Breach, type Verdict } from './checker/checker.js';
export { NotAnEvent } from './checker/event.js';
export { PROMISES, type PromiseName } from './checker/promises.js';

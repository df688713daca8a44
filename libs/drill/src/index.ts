export { Checker, describeBreach, verifyEvents, type Verdict } from './checker/checker.js';
export { NotAnEvent } from './checker/event.js';
export { PROMISES } from './checker/promises.js';

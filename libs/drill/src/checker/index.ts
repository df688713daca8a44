export { Checker, describeBreach, verifyEvents, type Breach, type Verdict } from './checker.js';
export { NotAnEvent } from './event.js';
export { PROMISES, type PromiseName } from './promises.js';

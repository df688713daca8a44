export { ANSWER_READERS, type ReadAnswer, type Verdict } from './answers.js';
export * from './http-lookup.js';
export { templateProblem } from './url-template.js';
export * from './echoed-credentials.js';

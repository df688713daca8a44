export { ANSWER_READERS, type ReadAnswer, type Verdict } from './answers.js';

export { ANSWER_READERS, jsonOrText, retryAfterMsOf, type ReadAnswer, type Verdict } from './answers.js';
export { withoutCredentials } from './echoed-credentials.js';
export { lookUpOverHttp, type FieldTest, type HttpLookup } from './http-lookup.js';
export { templateProblem } from './url-template.js';

import { MAX_PAYLOAD_DEPTH } from '#protocol';
import { SMALL_UPLOAD_BYTES } from './uploads.js';

/** Past a payload's limit, whatever wraps the payload. */
const DEEPEST_KEPT = MAX_PAYLOAD_DEPTH + 16;
const [QUOTE, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\[]{}');

/**
 * Empties whatever a JSON text has nested far past the limit, since parsing megabytes of brackets takes seconds and
 * gigabytes. What is left is still too deep, so its call gets the usual answer, and the rest of a batch is served.
 */
export function withoutDeepNesting(json: string): string {
  if (json.length <= SMALL_UPLOAD_BYTES) return json;
  let [kept, keptFrom, depth] = ['', 0, 0];
  for (let at = 0; at < json.length; at++) {
    const char = json.charCodeAt(at);
    if (char === QUOTE) at = endOfString(json, at);
    else if (char === OPEN_LIST || char === OPEN_OBJECT) {
      if (++depth === DEEPEST_KEPT) kept += json.slice(keptFrom, at + 1);
    } else if ((char === CLOSE_LIST || char === CLOSE_OBJECT) && depth-- === DEEPEST_KEPT) keptFrom = at;
  }
  return depth >= DEEPEST_KEPT ? kept : kept + json.slice(keptFrom);
}

function endOfString(json: string, start: number): number {
  for (let at = json.indexOf('"', start + 1); at >= 0; at = json.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(at - backslashes - 1) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return json.length;
}

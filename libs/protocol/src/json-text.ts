// Reads JSON text without parsing it.

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/** Counts the whole, and every item and field within it. */
export function hasMoreValuesThan(json: string, most: number): boolean {
  // Every value but the first takes two characters or more.
  if (json.length < 2 * most) return false;
  let count = 1;
  for (let at = 0; at < json.length && count <= most; at++) {
    const char = json.charCodeAt(at);
    if (char === QUOTE) at = endOfString(json, at);
    else if (char === COMMA) count++;
    else if (char === OPEN_LIST && json.charCodeAt(at + 1) !== CLOSE_LIST) count++;
    else if (char === OPEN_OBJECT && json.charCodeAt(at + 1) !== CLOSE_OBJECT) count++;
  }
  return count > most;
}

/** The index of the quote that closes the string which opens at `start`. */
export function endOfString(json: string, start: number): number {
  for (let at = json.indexOf('"', start + 1); at >= 0; at = json.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(at - backslashes - 1) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return json.length;
}

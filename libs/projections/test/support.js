/** Follows `next` to the end. */
export function allPages(ask, query = {}) {
  const items = [];
  let after;
  do {
    const page = ask({ ...query, after });
    items.push(...page.items);
    after = page.next;
  } while (after);
  return items;
}

export function applyInPages(target, lines, size) {
  for (let from = 0; from < lines.length; from += size) target.apply({ from, events: lines.slice(from, from + size) });
  return target;
}

export const positionAfter = (lines) => ({ length: lines.length, lastEventId: JSON.parse(lines.at(-1)).id });

export const withCode = (code) => expect.objectContaining({ code });

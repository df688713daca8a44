// Reads a JSON list of Kubernetes manifests, and prints what the schemas find wrong with each.
import { json } from 'node:stream/consumers';

/** The schemas allow unknown fields. Their validators read every field that they know, so what stays unread is not one. */
function watched(value, path, unread) {
  if (typeof value !== 'object' || value === null) return value;
  const copy = Array.isArray(value) ? [] : {};
  for (const [name, field] of Object.entries(value)) {
    unread.add(`${path}.${name}`);
    copy[name] = watched(field, `${path}.${name}`, unread);
  }
  return new Proxy(copy, { get: (target, name) => (unread.delete(`${path}.${String(name)}`), target[name]) });
}

async function problemsOf({ apiVersion, kind, ...fields }) {
  const { [kind]: Model } = await import(`kubernetes-models/${apiVersion}/${kind}`);
  const unread = new Set();
  try {
    Model.prototype.validate.call(watched({ apiVersion, kind, ...fields }, '', unread));
  } catch (error) {
    return [error.message];
  }
  return [...unread].map((path) => `${path} is not a field`);
}

console.log(JSON.stringify(await Promise.all((await json(process.stdin)).map(problemsOf))));

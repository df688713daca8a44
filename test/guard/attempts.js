import { randomUUID } from 'node:crypto';

/** Plays a worker over HTTP, so that a test decides when each attempt begins and ends. */
export async function playWorker(plane) {
  const type = randomUUID();
  const { workerId } = await plane.api('POST', '/workers', { name: type, runTypes: [type], leaseMs: 300_000 });
  async function claim() {
    await plane.api('POST', '/runs', { type, input: {} });
    return (await plane.api('POST', `/workers/${workerId}/claims`, {})).claims[0];
  }
  async function intend({ runId, token }) {
    const intent = { token, name: 'refund', type: 'refund', timeoutMs: 300_000 };
    const { key, attempt } = await plane.api('POST', `/runs/${runId}/effects`, intent);
    const report = (status) => plane.api('POST', `/effects/${key}/outcome`, { token, attempt, status });
    return {
      ...{ runId, key, token, attempt, report },
      cancel: () => plane.api('POST', `/runs/${runId}/cancel`, {}),
      next: () => report('not-applied').then(() => intend({ runId, token })),
      again: () => intend({ runId, token }),
    };
  }
  return { workerId, claim, begin: async () => intend(await claim()) };
}

const headersOf = ({ key, token, attempt }) => ({
  'idempotency-key': key,
  'handback-token': token,
  'handback-attempt': attempt,
});

async function heard(request) {
  const response = await request;
  const { status, headers } = response;
  return {
    status,
    outcome: headers.get('handback-guard'),
    type: headers.get('content-type'),
    text: await response.text(),
  };
}

export const send = (url, attempt, input = {}) =>
  heard(
    fetch(url, {
      method: 'POST',
      headers: { ...headersOf(attempt), 'content-type': 'application/json' },
      body: JSON.stringify(input),
    }),
  );

const ask = (action) => (url, attempt, headers) =>
  heard(fetch(url, { headers: { ...headersOf(attempt), 'handback-action': action, ...headers } }));
export const lookUp = ask('lookup');
export const probe = ask('probe');

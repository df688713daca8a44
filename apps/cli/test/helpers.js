import { runHandback } from '../../../test/support/processes.js';

/** A pool of its own on a shared control plane, with the command and the API both pointed at it. */
export function usePool(controlPlane, pool) {
  const api = (method, path, body) => controlPlane.api(method, path, body, { pool });
  const env = { HANDBACK_URL: controlPlane.url, HANDBACK_POOL: pool };
  const cli = (args, options) => runHandback(args, { env, ...options });

  const register = async (name, more) =>
    (await api('POST', '/workers', { name, runTypes: ['job'], leaseMs: 600_000, ...more })).workerId;

  /** Submits a run, and has the worker claim it. */
  async function claim(workerId, runId, input) {
    await api('POST', '/runs', { type: 'job', runId, input });
    return (await api('POST', `/workers/${workerId}/claims`, {})).claims[0];
  }

  /** Leaves a call of the claimed run in flight. */
  const intend = ({ runId, token }, more) =>
    api('POST', `/runs/${encodeURIComponent(runId)}/effects`, {
      token,
      name: 'refund',
      type: 'payments.refund',
      input: { cents: 500 },
      timeoutMs: 600_000,
      ...more,
    });

  async function json(args, options) {
    const { code, stdout, stderr } = await cli([...args, '--json'], options);
    if (code !== 0) throw new Error(`handback ${args.join(' ')} ended with ${code}: ${stderr}`);
    return JSON.parse(stdout);
  }
  return { api, env, cli, json, register, claim, intend };
}

/** What a failed command shows: nothing on stdout, and one line on stderr. */
export const failure = (code, errorCode, pattern = '') => ({
  code,
  signal: null,
  stdout: '',
  stderr: expect.stringMatching(new RegExp(`^handback: ${errorCode}: .*${pattern}.*\\n$`)),
});

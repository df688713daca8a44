import { Client, HandbackError, RunFailed } from 'handback/client';
import { shareControlPlane } from '../../../test/e2e/stage.js';
import { freePort } from '../../../test/support/control-plane.js';
import { ROOT, startProgram } from '../../../test/support/processes.js';

const test = shareControlPlane();

const runs = { echo: (_run, input) => input, fail: () => Promise.reject(new Error('No.')) };

describe('a client', () => {
  test('gets back any JSON value, or none', async (stage) => {
    await stage.embedWorker({ runs });
    for (const value of [undefined, null, 0, '', false, [{ a: 'é' }]]) {
      const { runId } = await stage.client.submit('echo', value);
      expect(await stage.client.result(runId)).toEqual(value);
    }
  });

  test('gets a RunFailed for a run that failed, and a plain error for one that does not exist', async (stage) => {
    await stage.embedWorker({ runs });
    const error = await stage.run('fail', {}, { runId: 'doomed' }).catch((thrown) => thrown);

    expect(error).toBeInstanceOf(RunFailed);
    expect(error).toBeInstanceOf(HandbackError);
    expect(error).toMatchObject({ code: 'RUN_FAILED', runId: 'doomed', failure: { message: 'No.' } });
    await expect(stage.client.result('nobody')).rejects.toMatchObject({ code: 'RUN_NOT_FOUND' });
  });

  test('makes one run of a submission whose answer is lost', async (stage) => {
    const proxy = await stage.startProxy();
    const when = () => stage.waitFor('/runs', ({ items }) => items.length > 0);
    const cut = proxy.cutAfterRequest({ containing: 'SubmitRun', when });

    const { runId } = await stage.newClient({ address: proxy.address }).submit('echo', 1);
    await cut;
    expect(await stage.list('/runs')).toMatchObject([{ runId }]);
  });

  test('waits for a result through an outage, and for longer than its own time limit', async (stage) => {
    const proxy = await stage.startProxy();
    const client = stage.newClient({ address: `127.0.0.1:${await freePort()}, ${proxy.address}`, timeoutMs: 2000 });
    const { runId } = await client.submit('echo', 'late');
    const result = client.result(runId);
    await stage.waitFor(`/runs/${runId}`, ({ since }) => Date.now() > Date.parse(since) + 2500);

    proxy.cut();
    await stage.embedWorker({ runs });
    expect(await result).toBe('late');
  });

  test('ends only the wait when it is aborted or closed', async (stage) => {
    const client = stage.newClient();
    const { runId } = await client.submit('echo', 1);
    const waits = [client.result(runId, { signal: AbortSignal.timeout(50) }), client.result(runId)];

    await expect(waits[0]).rejects.toMatchObject({ name: 'TimeoutError' });
    client.close();
    await expect(waits[1]).rejects.toMatchObject({ code: 'CLOSED' });
    expect(await stage.client.status(runId)).toMatchObject({ state: 'PENDING' });
  });

  test('names the address and the next step when nothing, or the HTTP port, answers', async (stage) => {
    for (const port of [await freePort(), stage.controlPlane.httpPort]) {
      const submitted = stage.newClient({ address: `127.0.0.1:${port}`, timeoutMs: 200 }).submit('echo', 1);
      const message = expect.stringMatching(new RegExp(`127.0.0.1:${port}.*gRPC port`, 's'));
      await expect(submitted).rejects.toMatchObject({ code: 'UNREACHABLE', message });
    }
  });

  test('refuses what it cannot send as it was meant, and submits nothing', async (stage) => {
    const circular = {};
    circular.self = circular;
    const submit = (...args) => stage.client.submit(...args);

    await expect(submit('echo', circular)).rejects.toMatchObject({ code: 'PAYLOAD_NOT_JSON' });
    await expect(submit('echo', JSON.parse('['.repeat(300) + ']'.repeat(300)))).rejects.toMatchObject({
      code: 'PAYLOAD_TOO_DEEP',
    });
    await expect(submit('echo', 1, { runID: 'order-1' })).rejects.toThrow('runID');
    await expect(submit('echo', 1, { runId: '' })).rejects.toThrow('runId');
    await expect(submit('echo', 1, { maxAttempts: 0 })).rejects.toThrow('maxAttempts');
    expect(await stage.list('/runs')).toEqual([]);
  });

  it.each([
    [{ adress: '127.0.0.1:1' }, 'no option "adress"'],
    [{ timeoutMs: '5s' }, '"timeoutMs" must be'],
    [{ address: 'localhost' }, 'not an address'],
  ])('refuses the options %j at once', (options, message) => {
    expect(() => new Client(options)).toThrow(message);
  });

  test('lets a script end by itself, with no close()', async (stage) => {
    await stage.embedWorker({ runs });
    const script = `
      import { Client } from 'handback/client';
      const client = new Client();
      await new Client({ address: '127.0.0.1:${await freePort()}', timeoutMs: 1 }).status('a').catch(() => {});
      console.log(await client.result((await client.submit('echo', 'hello')).runId));`;
    const env = { HANDBACK_ADDRESS: stage.controlPlane.address, HANDBACK_POOL: stage.pool };
    const program = startProgram(process.execPath, ['--input-type=module', '-e', script], { cwd: ROOT, env });

    expect(await program.waitForExit({ timeoutMs: 15_000 })).toEqual({ code: 0, signal: null });
    expect(program.lines).toEqual(['hello']);
  });
});

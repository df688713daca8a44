import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../../test/support/control-plane.js';
import { ROOT, runHandback, startHandback, startProgram, tempDir } from '../../../test/support/processes.js';
import { failure } from './helpers.js';

const anyPorts = () => ({ HANDBACK_DATA_DIR: tempDir(), HANDBACK_HTTP_PORT: '0', HANDBACK_GRPC_PORT: '0' });

it('takes flags over variables, refuses a taken port or folder, and stops with 0 on SIGTERM', async () => {
  const [env, port] = [{ ...anyPorts(), HANDBACK_STORE: '' }, await freePort()];
  const serve = startHandback(['serve', '--http-port', port], { env });
  expect(await serve.waitForLog('listening')).toMatchObject({ httpUrl: `http://127.0.0.1:${port}` });
  expect(existsSync(join(env.HANDBACK_DATA_DIR, 'events.db'))).toBe(true);

  const refusals = await Promise.all([
    runHandback(['serve'], { env }),
    runHandback(['serve', '--grpc-port', port], { env: anyPorts() }),
  ]);
  expect(refusals).toEqual([failure(1, 'DATA_DIR_IN_USE'), failure(1, 'PORT_IN_USE', '--grpc-port')]);

  expect(await serve.stop('SIGTERM')).toEqual({ code: 0, signal: null });
  expect(serve.logs.at(-1).msg).toBe('stopped');
});

it.each([
  ['SIGTERM reaches npm alone', (npm) => npm.signal('SIGTERM')],
  ['Ctrl-C reaches the whole group, and so arrives twice', (npm) => npm.signalGroup('SIGINT')],
])('stops gracefully under npm start when %s', async (_, send) => {
  const npm = startProgram('npm', ['start'], {
    cwd: ROOT,
    env: { ...anyPorts(), npm_config_update_notifier: 'false' },
  });
  await npm.waitForLog('listening');
  send(npm);
  expect(await npm.waitForExit()).toEqual({ code: 0, signal: null });
  expect(npm.logs.at(-1).msg).toBe('stopped');
});

it('names the variable that holds a bad value', async () => {
  const result = await runHandback(['serve'], { env: { ...anyPorts(), HANDBACK_HTTP_PORT: '80a' } });
  expect(result).toEqual(failure(2, 'USAGE', 'HANDBACK_HTTP_PORT.*0 to 65535'));
});

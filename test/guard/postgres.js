import { execFileSync } from 'node:child_process';
import { chownSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { freePort } from '../support/control-plane.js';
import { startProgram, tempDir } from '../support/processes.js';

export const POSTGRES = ['initdb', 'postgres'];

/** A real server on loopback, in a new folder. `cleanUp` ends it. */
export async function startPostgres() {
  const dir = tempDir();
  let asUser = [];
  // PostgreSQL refuses to run as root.
  if (process.getuid() === 0) {
    const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'])));
    chownSync(dir, uid, gid);
    asUser = ['setpriv', `--reuid=${uid}`, `--regid=${gid}`, '--clear-groups'];
  }
  const start = (...words) => {
    const [program, ...args] = [...asUser, ...words];
    return startProgram(program, args, { cwd: dir, name: words[0] });
  };
  const data = join(dir, 'data');
  const initdb = start('initdb', '-D', data, '-U', 'test', '--auth=trust', '--no-sync', '--no-locale', '-E', 'UTF8');
  if ((await initdb.waitForExit()).code !== 0) throw new Error(initdb.describe());
  const port = await freePort();
  const settings = ['listen_addresses=127.0.0.1', 'unix_socket_directories=', 'fsync=off', 'shared_buffers=16MB'];
  const server = start('postgres', '-D', data, '-p', port, ...settings.flatMap((it) => ['-c', it]));
  const options = { host: '127.0.0.1', port, user: 'test', database: 'postgres' };
  const pools = [];
  const newPool = (more) => {
    pools.push(new pg.Pool({ ...options, ...more }).on('error', () => {}));
    return pools.at(-1);
  };
  const pool = newPool();
  await server.waitFor('PostgreSQL to start', () => pool.query('SELECT 1'), { intervalMs: 50 });
  // No unique key: only the guard stands between a repeat and a second row.
  await pool.query('CREATE TABLE refunds (id SERIAL, key TEXT)');
  return {
    options,
    pool,
    newPool,
    keys: async () => (await pool.query('SELECT key FROM refunds')).rows.map(({ key }) => key),
    async stop() {
      await Promise.all(pools.map((it) => it.end()));
      // A clean stop also frees its shared memory.
      await server.stop('SIGINT');
    },
  };
}

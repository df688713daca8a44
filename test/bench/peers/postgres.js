import { execFileSync } from 'node:child_process';
import { chownSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../support/ports.js';
import { startProgram, tempDir } from '../../support/processes.js';

/** A new server with default settings, which sync every commit. The comparison runs as root, and PostgreSQL will not. */
export async function startPostgres() {
  const programs = execFileSync('pg_config', ['--bindir'], { encoding: 'utf8' }).trim();
  const [dir, port] = [tempDir(), await freePort()];
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'])));
  chownSync(dir, uid, gid);
  execFileSync(join(programs, 'initdb'), ['-D', dir, '-U', 'bench', '-A', 'trust', '--no-sync'], {
    uid,
    gid,
    cwd: dir,
  });
  const command = [join(programs, 'postgres'), '-D', dir, '-h', '127.0.0.1', '-p', port, '-k', ''];
  const asNobody = [`--reuid=${uid}`, `--regid=${gid}`, '--clear-groups'];
  const server = startProgram('setpriv', [...asNobody, ...command], { cwd: dir, name: 'postgres' });
  await server.waitFor('PostgreSQL', () =>
    execFileSync(join(programs, 'pg_isready'), ['-h', '127.0.0.1', '-p', port, '-U', 'bench', '-d', 'postgres']),
  );
  return { server, url: `postgresql://bench@127.0.0.1:${port}/postgres` };
}

import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startControlPlane } from '#control-plane';
import { tempDir } from './processes.js';

export const accessTokenOf = (name) => `hb_${hash('sha256', name, 'base64url')}`;
export const bearer = (name) => ({ authorization: `Bearer ${accessTokenOf(name)}` });

/** The config file's `actors`, from `{ name: [roles, pools] }`. */
export const actorsOf = (grants) =>
  Object.fromEntries(
    Object.entries(grants).map(([name, [roles, pools = ['*']]]) => [
      name,
      { roles, pools, accessTokens: [{ sha256: hash('sha256', accessTokenOf(name)) }] },
    ]),
  );

export function configFile(config, folder = tempDir()) {
  const path = join(folder, 'handback.json');
  writeFileSync(path, JSON.stringify(config));
  return path;
}

/** A control plane in this process, on loopback. Its `stop` is for the test to call. */
export async function startHere(config, options) {
  const place = { dataDir: tempDir(), host: '127.0.0.1', httpPort: 0, grpcPort: 0, logLevel: 'silent' };
  const plane = await startControlPlane({ ...place, config: configFile(config), ...options });
  return { ...plane, url: plane.httpUrl, address: plane.grpcAddress };
}

/** The paths of a new self-signed certificate for this machine, which is its own authority, and of its key. */
export function newCertificate() {
  const folder = tempDir();
  const [tlsCert, tlsKey] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=localhost';
  const names = ['-addext', 'subjectAltName=DNS:localhost,IP:127.0.0.1'];
  execFileSync('openssl', [...request.split(' '), ...names, '-out', tlsCert, '-keyout', tlsKey], { stdio: 'pipe' });
  return { tlsCert, tlsKey, tlsCa: tlsCert };
}

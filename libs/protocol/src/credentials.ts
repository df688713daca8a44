import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { ACCESS_TOKEN, ACCESS_TOKEN_RULE } from './access.js';
import { invalidOption, isText, type Check } from './check-options.js';
import { toFailure } from './errors.js';

export interface AccessOptions {
  /**
   * A secret that the control plane's config file lists under `actors`. Default: `HANDBACK_ACCESS_TOKEN`, or else
   * what is in the file that `HANDBACK_ACCESS_TOKEN_FILE` names, or else none.
   */
  accessToken?: string | undefined;
}

export interface TlsTrust {
  /** The PEM text of the authorities to trust, in place of Node's. Default: the file that `HANDBACK_TLS_CA` names. */
  ca?: string | Uint8Array;
}

export interface ServerTlsOptions {
  /** Paths of PEM files. With both, it serves TLS alone. */
  tlsCert?: string;
  tlsKey?: string;
}

export const isTlsTrust: Check = (value) => {
  const { ca = '', ...others } = Object(value) as TlsTrust;
  const isObject = typeof value === 'object' && value !== null && Object.keys(others).length === 0;
  return isObject && (!isText(ca) || ArrayBuffer.isView(ca)) ? undefined : '{ ca }, with the text of a PEM file';
};

/** No message quotes the token, or what was given in its place. */
export function accessTokenOf({ accessToken, accessTokenFile }: AccessOptions & { accessTokenFile?: string }) {
  const { HANDBACK_ACCESS_TOKEN: variable, HANDBACK_ACCESS_TOKEN_FILE: fileVariable } = process.env;
  const read = (path: string | undefined) => (path ? readText(path, 'the access token file') : undefined);
  const token = (accessToken ?? read(accessTokenFile) ?? (variable || read(fileVariable)))?.trim();
  if (token === undefined || ACCESS_TOKEN.test(token)) return token;
  throw invalidOption(`The access token must be ${ACCESS_TOKEN_RULE}. Check that it was copied whole.`);
}

export const authorizationFor = (token: string | undefined): Record<string, string> =>
  token === undefined ? {} : { authorization: `Bearer ${token}` };

/** Nothing means Node's own authorities. */
export function authoritiesOf({ ca }: TlsTrust, path = process.env.HANDBACK_TLS_CA): Buffer | undefined {
  const text = ca ?? (path ? readText(path, `the TLS authority ${path}`) : undefined);
  if (text === undefined) return undefined;
  const pem = Buffer.from(text);
  try {
    // TLS itself would skip what it cannot read, and then trust nobody.
    new X509Certificate(pem);
    return pem;
  } catch {
    throw invalidOption(
      ca === undefined
        ? `${path} holds no certificate. Give the authority's PEM file.`
        : '"tls.ca" holds no certificate. Give the text of the PEM file, not its path.',
    );
  }
}

export function readServerTls({ tlsCert, tlsKey }: ServerTlsOptions): { cert: Buffer; key: Buffer } | undefined {
  if (!tlsCert && !tlsKey) return undefined;
  if (!tlsCert || !tlsKey) throw invalidOption('TLS needs both --tls-cert and --tls-key.');
  const cert = Buffer.from(readText(tlsCert, `the TLS certificate ${tlsCert}`));
  const key = Buffer.from(readText(tlsKey, 'the file that --tls-key names'));
  try {
    createSecureContext({ cert, key });
    if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))) throw new Error('they do not match');
    return { cert, key };
  } catch (error) {
    throw invalidOption(
      `Cannot use --tls-cert with --tls-key (${toFailure(error).message}). Give a PEM certificate and its key, with no passphrase.`,
    );
  }
}

function readText(path: string, what: string): string {
  try {
    return new TextDecoder().decode(readFileSync(path));
  } catch (error) {
    throw invalidOption(`Cannot read ${what} (${toFailure(error).code}). Check its path and its permissions.`);
  }
}

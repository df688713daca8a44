import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { IsOptional } from 'class-validator';
import { toFailure } from '#protocol';
import { Key, KEY_BYTES, Keyring } from '../pools/keyring.js';
import { IsMapOf, IsText, Satisfies } from '../validation/fields.js';

const NO_KEY = 'none';
const KEY_ID = /^[\w.-]{1,32}$/;
const HEX_KEY = /^[0-9a-f]{64}$/i;
const BASE64_KEY = /^[\w+/-]{43}=?$/;

class KeySourceDto {
  @IsOptional() @IsText(1) env?: string;
  @IsOptional() @IsText(1) file?: string;
}

export class EncryptionDto {
  // YAML reads an id such as 2 as a number.
  @Satisfies(`the id of the key that encrypts, or ${NO_KEY}`, (it) => typeof it === 'string' || Number.isInteger(it), {
    read: String,
  })
  current!: string;
  @IsMapOf(KeySourceDto) keys!: Map<string, KeySourceDto>;
}

/** Paths are taken from `folder`. No message quotes a source, since a key may have been pasted in its place. */
export async function readKeyring(encryption: EncryptionDto | undefined, folder: string): Promise<Keyring> {
  if (!encryption) return new Keyring();
  const keys = new Map<string, Key>();
  for (const [id, source] of encryption.keys) {
    if (!KEY_ID.test(id) || id === NO_KEY) {
      throw new Error(`An id in encryption.keys must be 1 to 32 letters, digits, "_", "." or "-", and not ${NO_KEY}.`);
    }
    keys.set(id, new Key(id, await readSecret(source, folder, `encryption.keys.${id}`)));
  }
  if (encryption.current !== NO_KEY && !keys.has(encryption.current)) {
    throw new Error(`encryption.current must be one of: ${[...keys.keys(), NO_KEY].join(', ')}.`);
  }
  return new Keyring([...keys.values()], keys.get(encryption.current));
}

async function readSecret({ env, file }: KeySourceDto, folder: string, where: string): Promise<Buffer> {
  if ((env === undefined) === (file === undefined)) throw new Error(`${where} needs either env or file.`);
  const text = (env === undefined ? await readKeyFile(resolve(folder, file!), where) : process.env[env])?.trim();
  if (text === undefined) throw new Error(`${where}.env names an environment variable that is not set. Set it.`);
  if (HEX_KEY.test(text)) return Buffer.from(text, 'hex');
  if (BASE64_KEY.test(text)) return Buffer.from(text, 'base64');
  throw new Error(`${where} must be ${KEY_BYTES} bytes in base64 or hex, as "openssl rand -base64 32" prints them.`);
}

async function readKeyFile(path: string, where: string): Promise<string> {
  try {
    return await readFile(path, 'utf8');
  } catch (error) {
    throw new Error(`${where}.file cannot be read (${toFailure(error).code}). Check the path and its permissions.`);
  }
}

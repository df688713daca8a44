import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import protobuf, { type Field, type Method as Rpc, type Root } from 'protobufjs';
import type { Method } from '#protocol';

/** From dist/apps/control-plane/src to the package's root. */
export const PACKAGE_ROOT = new URL('../../../../', import.meta.url);
export const PACKAGE = 'handback.v1';
export const SERVICE = `${PACKAGE}.Handback`;

export const PROTO_FOLDER = fileURLToPath(new URL('libs/protocol/proto', PACKAGE_ROOT));
export const PROTO_FILE = 'handback/v1/handback.proto';

let root: Root | undefined;

function protoRoot(): Root {
  if (root) return root;
  root = new protobuf.Root();
  root.resolvePath = (_origin, path) => (path.startsWith('google/') ? path : join(PROTO_FOLDER, path));
  root.loadSync(PROTO_FILE, { alternateCommentMode: true }).resolveAll();
  return root;
}

export const rpcOf = (method: Method): Rpc => protoRoot().lookupService(SERVICE).methods[method]!;

export const messageNamed = (name: string) => protoRoot().lookupType(`${PACKAGE}.${name}`);

export const jsonNameOf = (field: Field): string => (field.options?.json_name as string | undefined) ?? field.name;

export const isValue = (field: Field): boolean => field.resolvedType?.fullName === '.google.protobuf.Value';

/** Whether protobuf cannot tell the field's absence from its default, so that JSON always has it. */
export const isAlwaysThere = (field: Field): boolean =>
  field.repeated || (!field.resolvedType && !field.options?.proto3_optional);

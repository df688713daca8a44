import { fileURLToPath } from 'node:url';
import protobuf, { type Field, type Method as Rpc, type Root } from 'protobufjs';
import type { Method } from '#protocol';

/** From dist/apps/control-plane/src to the package's root. */
export const PACKAGE_ROOT = new URL('../../../../', import.meta.url);
export const SERVICE = 'handback.v1.Handback';

let root: Root | undefined;

function protoRoot(): Root {
  if (root) return root;
  const folder = new URL('libs/protocol/proto/', PACKAGE_ROOT);
  root = new protobuf.Root();
  root.resolvePath = (_origin, path) => (path.startsWith('google/') ? path : fileURLToPath(new URL(path, folder)));
  root.loadSync('handback/v1/handback.proto', { alternateCommentMode: true }).resolveAll();
  return root;
}

export const rpcOf = (method: Method): Rpc => protoRoot().lookupService(SERVICE).methods[method]!;

export const messageOf = (name: string) => protoRoot().lookupType(`handback.v1.${name}`);

export const jsonNameOf = (field: Field): string => (field.options?.json_name as string | undefined) ?? field.name;

export const isValue = (field: Field): boolean => field.resolvedType?.fullName === '.google.protobuf.Value';

/** Whether protobuf cannot tell the field's absence from its default, so that JSON always has it. */
export const isAlwaysThere = (field: Field): boolean =>
  field.repeated || (!field.resolvedType && !field.options?.proto3_optional);

import protobuf, { type Field, type Type } from 'protobufjs';
import { isAlwaysThere, isValue, jsonNameOf } from '../proto.js';
import { decodeValue, encodeValue, wellFormed } from './value-codec.js';

type Json = Record<string, unknown>;

/** Turns a protobuf message into its HTTP form, and back. */
export class MessageCodec {
  /** The message with its Values and nested messages as bytes, which have the same encoding. */
  private readonly flat: Type;
  private readonly fields: {
    field: Field;
    nested?: Pick<MessageCodec, 'encode'> & { decode(bytes: Uint8Array): unknown };
  }[];

  constructor(type: Type) {
    this.flat = new protobuf.Type(type.name);
    this.fields = type.fieldsArray.map((field) => {
      const { name, id, repeated, resolvedType } = field;
      this.flat.add(
        new protobuf.Field(name, id, resolvedType ? 'bytes' : field.type, repeated ? 'repeated' : undefined),
      );
      if (isValue(field)) return { field, nested: { encode: encodeValue, decode: decodeValue } };
      return { field, nested: resolvedType ? new MessageCodec(resolvedType as Type) : undefined };
    });
    new protobuf.Root().add(this.flat).resolveAll();
  }

  encode(json: unknown): Uint8Array {
    const message: Json = {};
    for (const { field, nested } of this.fields) {
      const value = (json as Json)[jsonNameOf(field)];
      const convert = (it: unknown) => (nested ? nested.encode(it) : typeof it === 'string' ? wellFormed(it) : it);
      if (value !== undefined)
        message[field.name] = field.repeated ? (value as unknown[]).map(convert) : convert(value);
    }
    return this.flat.encode(message).finish();
  }

  decode(bytes: Uint8Array): Json {
    const message = this.flat.decode(bytes) as unknown as Json;
    const json: Json = {};
    for (const { field, nested } of this.fields) {
      if (!Object.hasOwn(message, field.name) && !isAlwaysThere(field)) continue;
      const value = message[field.name];
      const convert = (it: unknown) => (nested ? nested.decode(it as Uint8Array) : field.long ? Number(it) : it);
      json[jsonNameOf(field)] = field.repeated ? (value as unknown[]).map(convert) : convert(value);
    }
    return json;
  }
}

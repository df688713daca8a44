import { getMetadataStorage, validateSync, ValidationTypes, type ValidationArguments } from 'class-validator';
import { HandbackError } from '#protocol';

export type Class<T> = new () => T;

/** What our own decorators know of a field beyond its check. They pass it to class-validator as their constraint. */
export class FieldTraits {
  /** JSON Schema keywords. */
  schema?: { type?: string; [keyword: string]: unknown };
  /** `null` is a value, and not a way to leave the field out. */
  keepsNull?: boolean;
  /** Turns a value that passed its checks into what the field holds. */
  read?: (value: never, path: string) => unknown;
  makeDefault?: () => unknown;
}

export interface Field extends FieldTraits {
  name: string;
  isOptional: boolean;
  checks: ((value: unknown, object: object) => unknown)[];
}

export const invalid = (message: string): HandbackError => new HandbackError('INVALID_REQUEST', message);

/** Somebody's text, made short and safe for a message. */
export const quoted = (text: string, prefix = ''): string =>
  JSON.stringify(prefix + (text.length > 80 ? `${text.slice(0, 80)}…` : text));

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/**
 * Reads JSON into a class with class-validator's decorators. `validateSync` gathers a class's constraints anew on each
 * call, which costs more than a whole command. So they are gathered once, and it runs only to explain a failure.
 */
export class Shape<T extends object> {
  readonly fields = new Map<string, Field>();

  constructor(private readonly type: Class<T>) {
    const storage = getMetadataStorage();
    for (const metadata of storage.getTargetValidationMetadatas(type, '', false, false)) {
      const { propertyName: property, constraints, constraintCls } = metadata;
      const field = this.fields.get(property) ?? { name: property, isOptional: false, checks: [] };
      this.fields.set(property, field);
      if (metadata.name === 'isOptional') field.isOptional = true;
      else if (metadata.type !== ValidationTypes.CUSTOM_VALIDATION || metadata.each) {
        throw new Error(`${type.name}.${property} has a decorator that Shape would ignore. Use one from fields.ts.`);
      }
      if (constraints?.[0] instanceof FieldTraits) Object.assign(field, constraints[0]);
      for (const { instance } of storage.getTargetValidatorConstraints(constraintCls)) {
        field.checks.push((value, object) => {
          const about: ValidationArguments = { value, object, property, constraints, targetName: type.name };
          return instance.validate(value, about);
        });
      }
    }
  }

  /** It leaves `input` as it is, and copies no payload. `path` is where `input` lies. @throws INVALID_REQUEST */
  read(input: unknown, path = ''): T {
    if (!isObject(input)) throw invalid(`${path || 'The request'} must be an object of named fields.`);
    const prefix = path && `${path}.`;
    const object = new this.type() as Record<string, unknown>;
    for (const name in input) {
      const field = this.fields.get(name);
      if (!field) {
        throw invalid(`${quoted(name, prefix)} is not a field. The fields are: ${[...this.fields.keys()].join(', ')}.`);
      }
      if (input[name] !== null || field.keepsNull) object[name] = input[name];
    }
    for (const field of this.fields.values()) {
      const value = object[field.name];
      if (value === undefined && field.isOptional) {
        if (field.makeDefault) object[field.name] = field.makeDefault();
        continue;
      }
      for (const check of field.checks) if (!check(value, object)) throw explain(object, prefix);
      if (field.read) object[field.name] = field.read(value as never, prefix + field.name);
    }
    return object as T;
  }
}

function explain(object: object, prefix: string): HandbackError {
  const messages = validateSync(object).flatMap(({ constraints }) => Object.values(constraints ?? {}));
  return invalid(messages.map((message) => `${prefix}${message}.`).join(' '));
}

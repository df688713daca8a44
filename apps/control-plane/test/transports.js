import { once } from 'node:events';
import { join } from 'node:path';
import { Client, credentials, Metadata } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { ROUTES, STREAM_METHOD } from '#protocol';
import { ROOT } from '../../../test/support/processes.js';
import { until } from '../../../test/support/until.js';

// Plain clients, with no retries and none of the control plane's own codecs. A refusal rejects with its `code`.

const refusal = (problem) => Object.assign(new Error(`${problem.code}: ${problem.detail}`), problem);
const same = (bytes) => bytes;

function metadataOf(headers) {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
  return metadata;
}

const root = new protobuf.Root();
root.resolvePath = (_, path) => (path.startsWith('google/') ? path : join(ROOT, 'libs/protocol/proto', path));
root.loadSync('handback/v1/handback.proto').resolveAll();

export class Transports {
  constructor({ url, address }, { headers = {} } = {}) {
    this.url = url;
    this.headers = headers;
    this.client = new Client(address, credentials.createInsecure(), {
      'grpc.max_receive_message_length': -1,
      'grpc.enable_http_proxy': 0,
    });
    this.streams = [];
  }

  http =
    (pool) =>
    async (method, request = {}, signal) => {
      const [verb, route] = ROUTES[method].split(' ');
      const rest = { ...request };
      const path = route.replace(/:(\w+)/g, (_, name) => (delete rest[name], encodeURIComponent(request[name])));
      const url = `${this.url}/v1/pools/${pool}${path}`;
      const { headers } = this;
      const response = await (verb === 'GET'
        ? fetch(`${url}?${new URLSearchParams(rest)}`, { headers, signal })
        : fetch(url, { method: verb, body: JSON.stringify(rest), headers, signal }));
      const body = JSON.parse(await response.text());
      if (response.status !== 200) throw refusal(body);
      return body;
    };

  unary =
    (pool) =>
    async (method, request = {}) => {
      const { resolvedRequestType: input, resolvedResponseType: output } =
        root.lookupService('Handback').methods[method];
      const bytes = await this.unaryBytes(method, input.encode(toMessage(input, { ...request, pool })).finish());
      return toJson(output, output.decode(bytes));
    };

  stream = (pool) => this.openStream(pool).call;

  unaryBytes(method, request) {
    return new Promise((resolve, reject) => {
      this.client.makeUnaryRequest(
        `/handback.v1.Handback/${method}`,
        same,
        same,
        request,
        metadataOf(this.headers),
        (error, response) => (error ? reject(refusal(problemOf(error))) : resolve(response)),
      );
    });
  }

  /** `batches` has the text of each that came, and `ended` resolves with the stream's status. */
  openStream(pool, headers = {}) {
    const metadata = metadataOf({ 'handback-pool': pool, ...this.headers, ...headers });
    const serialize = (batch) => (typeof batch === 'string' ? STREAM_METHOD.requestSerialize(batch) : batch);
    const raw = this.client.makeBidiStreamRequest(
      STREAM_METHOD.path,
      serialize,
      STREAM_METHOD.responseDeserialize,
      metadata,
    );
    const [batches, replies] = [[], new Map()];
    raw.on('error', () => {});
    raw.on('data', (batch) => {
      batches.push(batch);
      for (const reply of JSON.parse(batch)) replies.set(reply[0], reply);
    });
    this.streams.push(raw);
    const reply = async (id) => {
      const [, response, problem] = await until(`reply ${id}`, () => replies.get(id), { intervalMs: 2 });
      if (problem) throw refusal(problem);
      return response;
    };
    let lastId = 1e6;
    const call = (method, request = {}) => (raw.write(JSON.stringify([[++lastId, method, request]])), reply(lastId));
    const ended = Promise.all([new Promise((resolve) => raw.on('status', resolve)), once(raw, 'end').catch(() => {})]);
    return { raw, batches, replies, reply, call, ended: ended.then(([status]) => problemOf(status)) };
  }

  close() {
    for (const stream of this.streams) stream.cancel();
    this.client.close();
  }
}

const problemOf = ({ code, details, metadata }) => ({
  grpc: code,
  detail: details,
  code: metadata.get('handback-code')[0],
});

const jsonName = (field) => field.options?.json_name ?? field.name;
const mapValues = (object, convert) =>
  Object.fromEntries(Object.entries(object).map(([key, it]) => [key, convert(it)]));
const each = (field, value, convert) => (field.repeated ? value.map(convert) : convert(value));

function toMessage(type, json) {
  if (type.name !== 'Value') {
    // A client that protoc generated leaves a default value off the wire, unless the field is optional.
    const isSent = (field) =>
      json[field.name] !== undefined && (json[field.name] !== 0 || field.partOf || field.resolvedType);
    const convert = (field) =>
      each(field, json[field.name], (it) => (field.resolvedType ? toMessage(field.resolvedType, it) : it));
    return Object.fromEntries(type.fieldsArray.filter(isSent).map((field) => [field.name, convert(field)]));
  }
  if (json === null) return { nullValue: 0 };
  if (Array.isArray(json)) return { listValue: { values: json.map((it) => toMessage(type, it)) } };
  if (typeof json === 'object') return { structValue: { fields: mapValues(json, (it) => toMessage(type, it)) } };
  return { [{ string: 'stringValue', number: 'numberValue', boolean: 'boolValue' }[typeof json]]: json };
}

function toJson(type, message) {
  if (type.name !== 'Value') {
    const isThere = (field) => Object.hasOwn(message, field.name) || !(field.partOf || field.resolvedType);
    const convert = (field) =>
      each(field, message[field.name], (it) =>
        field.resolvedType ? toJson(field.resolvedType, it) : field.long ? Number(it) : it,
      );
    return Object.fromEntries(type.fieldsArray.filter(isThere).map((field) => [jsonName(field), convert(field)]));
  }
  if (message.kind === 'listValue') return message.listValue.values.map((it) => toJson(type, it));
  if (message.kind === 'structValue') return mapValues(message.structValue.fields, (it) => toJson(type, it));
  return message.kind === 'nullValue' ? null : message[message.kind];
}

import type { ServerHttp2Stream } from 'node:http2';
import type { Metadata, ServerInterceptingCall, ServerInterceptor, StatusObject } from '@grpc/grpc-js';
import { MAX_REQUEST_BYTES } from '#protocol';
import { isReport, SMALL_UPLOAD_BYTES, type Upload, type Uploads } from '../calls/uploads.js';

/** A flag for compression, and the length. */
const PREFIX_BYTES = 5;
const PEEK_BYTES = 64;
/** A worker's stream must go on for its heartbeats. A batch that begins so is a client's, which sends it again. */
const CLIENTS_BATCH = /\[\s*\[\s*\d+\s*,\s*"(SubmitRun|SendSignal)"/;

/**
 * Lets a large message be read only when there is room for it. grpc-js shows nothing of a message until it holds all
 * of it, so this watches the HTTP/2 stream beneath the call. `turnAway` gives the status for a stranger, who gets no room.
 */
export const meterMessages =
  (
    uploads: Uploads,
    refusal: () => StatusObject,
    turnAway: (metadata: Metadata) => StatusObject | undefined,
  ): ServerInterceptor =>
  ({ path, requestStream: isStream }, call) => {
    const { stream, metadata } = call as unknown as { stream: ServerHttp2Stream; metadata: Metadata };
    let head: Buffer = Buffer.alloc(0);
    let leftBytes = 0;
    let upload: Upload | undefined;
    let isRefused = false;

    const refuse = (status = refusal()) => {
      isRefused = true;
      upload?.end();
      call.sendStatus(status);
    };

    const admit = (bytes: number, start: Buffer) => {
      // A unary call's handler, which checks the access token, runs only once the whole message is there.
      const unknown = turnAway(metadata);
      if (unknown) return refuse(unknown);
      const mayRefuse = isStream ? CLIENTS_BATCH.test(start.toString('latin1')) : !isReport(path.split('/').at(-1));
      upload?.end();
      upload = uploads.admit(bytes, mayRefuse, { onTurn: () => stream.resume(), onStall: refuse });
      if (!upload) refuse();
    };

    const arrive = () => (isStream ? upload?.end() : upload?.noteArrival());

    const follow = (chunk: Buffer) => {
      for (let rest = head.length > 0 ? Buffer.concat([head, chunk]) : chunk; !isRefused;) {
        if (leftBytes === 0) {
          head = rest;
          if (rest.length < PREFIX_BYTES) return;
          const length = rest.readUInt32BE(1);
          // grpc-js refuses it.
          if (length > MAX_REQUEST_BYTES) return void (isRefused = true);
          if (rest.length < PREFIX_BYTES + Math.min(length, PEEK_BYTES)) return;
          const bytes = rest[0] ? MAX_REQUEST_BYTES : length;
          if (bytes > SMALL_UPLOAD_BYTES) admit(bytes, rest.subarray(PREFIX_BYTES, PREFIX_BYTES + PEEK_BYTES));
          [head, leftBytes] = [rest.subarray(0, 0), PREFIX_BYTES + length];
        }
        const taken = Math.min(leftBytes, rest.length);
        [rest, leftBytes] = [rest.subarray(taken), leftBytes - taken];
        if (leftBytes > 0) return;
        arrive();
        if (isStream) upload = undefined;
      }
    };

    stream.on('data', (chunk: Buffer) => {
      upload?.noteProgress();
      follow(chunk);
      // grpc-js resumes the stream whenever it wants a message, so this is said again after each chunk.
      const mustWait = isRefused || (upload && !upload.hasRoom && leftBytes > 0);
      if (mustWait && !stream.closed) stream.pause();
    });
    stream.once('close', () => upload?.end());
    return call as ServerInterceptingCall;
  };

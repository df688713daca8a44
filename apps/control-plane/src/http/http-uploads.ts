import { Transform, type Readable } from 'node:stream';
import { Injectable } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { MAX_REQUEST_BYTES, ROUTES, type Method } from '#protocol';
import { Dispatcher } from '../calls/dispatcher.js';
import { isReport, SMALL_UPLOAD_BYTES, tooManyUploads, Uploads, type Upload } from '../calls/uploads.js';
import { sendProblem } from './adapter.js';
import { routeOf } from './http-routes.js';

const REPORT_URLS = new Set((Object.keys(ROUTES) as Method[]).filter(isReport).map((method) => routeOf(method).url));

/** Reads a large body only when there is room for it. It keeps the room until it is answered. */
@Injectable()
export class HttpUploads {
  constructor(
    host: HttpAdapterHost,
    private readonly uploads: Uploads,
    private readonly dispatcher: Dispatcher,
  ) {
    host.httpAdapter.getInstance<FastifyInstance>().addHook('preParsing', (request, reply, body, done) => {
      const { 'content-length': length = 0, 'transfer-encoding': isChunked } = request.headers;
      const bytes = Number(length);
      // Fastify refuses one that is too large without reading it.
      const isLarge = bytes > SMALL_UPLOAD_BYTES && bytes <= MAX_REQUEST_BYTES;
      done(null, isChunked || isLarge ? this.metered(request, reply, body, bytes) : body);
    });
  }

  private metered(request: FastifyRequest, reply: FastifyReply, body: Readable, declaredBytes: number): Readable {
    let upload: Upload | undefined;
    let bytes = 0;
    const meter = new Transform({
      transform: (chunk: Buffer, _, next) => {
        bytes += chunk.length;
        upload?.noteProgress();
        if (upload || Math.max(bytes, declaredBytes) <= SMALL_UPLOAD_BYTES) return next(null, chunk);
        upload = this.uploads.admit(declaredBytes || MAX_REQUEST_BYTES, !REPORT_URLS.has(request.routeOptions.url!), {
          onTurn: () => process.nextTick(next, null, chunk),
          onStall: () => request.raw.destroy(),
        });
        if (upload) return;
        // The rest is thrown away as it comes. To hang up would keep the answer from a client that is still sending.
        body.unpipe(meter).resume();
        const { problem } = this.dispatcher.failure(undefined, tooManyUploads());
        sendProblem(reply.header('handback-code', problem.code), problem);
      },
      flush: (next) => {
        upload?.noteArrival();
        next();
      },
    });
    reply.raw.once('close', () => upload?.end());
    return body.pipe(meter);
  }
}

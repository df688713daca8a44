import 'reflect-metadata';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { Controller, Module, Post, Req, HttpException } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import express from 'express';
import Fastify from 'fastify';

// Each serves `work(input, call)`, which resolves with `{ status, body }`, at POST /refunds behind the guard.

export async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return served(server);
}

const served = (server) => ({
  url: `http://127.0.0.1:${server.address().port}/refunds`,
  close: () => server.close().closeAllConnections(),
});

function onExpress(guard, work) {
  const app = express().set('env', 'test').use(express.json());
  app.use('/refunds', guard.express);
  app.post('/refunds', async (request, response) => {
    const { status, body } = await work(request.body, guard.call(request));
    response.status(status).json(body);
  });
  return listen(createServer(app));
}

async function onFastify(guard, work) {
  const app = Fastify().addHook('preHandler', guard.fastify);
  app.post('/refunds', async (request, reply) => {
    const { status, body } = await work(request.body, guard.call(request));
    // With no `return`, Fastify looks at the raw response to see whether it must answer as well.
    reply.code(status).send(body);
  });
  await app.listen({ port: 0, host: '127.0.0.1' });
  return served(app.server);
}

const onNest = (Adapter) => async (guard, work) => {
  class Refunds {
    async refund(request) {
      const { status, body } = await work(request.body, guard.call(request));
      if (status >= 400) throw new HttpException(body, status);
      return body;
    }
  }
  Req()(Refunds.prototype, 'refund', 0);
  Post()(Refunds.prototype, 'refund', Object.getOwnPropertyDescriptor(Refunds.prototype, 'refund'));
  Controller('refunds')(Refunds);
  class App {
    configure(consumer) {
      consumer.apply(guard.nest).forRoutes('refunds');
    }
  }
  Module({ controllers: [Refunds] })(App);
  const app = await NestFactory.create(App, new Adapter(), { logger: false });
  return served(await app.listen(0, '127.0.0.1'));
};

function onFetch(guard, work) {
  const handler = guard.fetch(async (request) => {
    const { status, body } = await work(await request.json(), guard.call(request));
    return Response.json(body, { status });
  });
  return listen(
    createServer(async (incoming, outgoing) => {
      const { method, headers, url } = incoming;
      const body = method === 'GET' ? undefined : await buffer(incoming);
      const response = await handler(new Request(`http://127.0.0.1${url}`, { method, headers, body })).catch(
        () => new Response('', { status: 500 }),
      );
      outgoing.writeHead(response.status, Object.fromEntries(response.headers)).end(await response.text());
    }),
  );
}

export const FRAMEWORKS = {
  Express: onExpress,
  Fastify: onFastify,
  'NestJS on Express': onNest(ExpressAdapter),
  'NestJS on Fastify': onNest(FastifyAdapter),
  'a fetch handler': onFetch,
};

import { Controller, Get, Header, Res } from '@nestjs/common';
import type { FastifyReply } from 'fastify';
import { Registry } from 'prom-client';
import { Operations } from '../calls/operations.js';
import { Metrics } from '../observability/metrics.js';
import { Pools } from '../pools/pools.js';
import { openApiDocument } from './openapi.js';

/** What the control plane says of itself. */
@Controller()
export class StatusController {
  constructor(
    private readonly pools: Pools,
    private readonly metrics: Metrics,
    private readonly operations: Operations,
  ) {}

  @Get('healthz')
  health() {
    return { alive: true };
  }

  @Get('readyz')
  readiness(@Res({ passthrough: true }) reply: FastifyReply) {
    const status = this.pools.engine.status();
    reply.status(status.ready ? 200 : 503);
    return status;
  }

  @Get('openapi.json')
  openApi() {
    return openApiDocument(this.operations.all);
  }

  @Get('metrics')
  @Header('content-type', Registry.PROMETHEUS_CONTENT_TYPE)
  scrape() {
    return this.metrics.scrape();
  }
}

import { Injectable, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService, MetadataScanner } from '@nestjs/core';
import { HandbackError, ROUTES, type Method } from '#protocol';
import { quoted, Shape } from '../validation/shape.js';
import { OPERATION, type Call, type OperationMetadata } from './operation.js';

export interface Served {
  method: Method;
  createsPool: boolean;
  isSlow: boolean;
  shape: Shape<object>;
  handle: (request: object, call: Call) => Promise<object>;
}

/** Every controller method that has `@Operation`. */
@Injectable()
export class Operations implements OnModuleInit {
  private readonly byMethod = new Map<string, Served>();

  constructor(
    private readonly discovery: DiscoveryService,
    private readonly scanner: MetadataScanner,
  ) {}

  onModuleInit(): void {
    for (const { instance } of this.discovery.getControllers()) {
      const controller = instance as Record<string, Served['handle']>;
      for (const name of this.scanner.getAllMethodNames(Object.getPrototypeOf(controller) as object)) {
        const handler = controller[name]!;
        const metadata = Reflect.getMetadata(OPERATION, handler) as OperationMetadata | undefined;
        if (!metadata) continue;
        const { method, dto, createsPool, isSlow } = metadata;
        if (this.byMethod.has(method)) throw new Error(`Two controller methods serve ${method}.`);
        this.byMethod.set(method, {
          method,
          createsPool,
          isSlow,
          shape: new Shape(dto),
          handle: handler.bind(controller),
        });
      }
    }
    const missing = Object.keys(ROUTES).filter((method) => !this.byMethod.has(method));
    if (missing.length > 0) throw new Error(`No controller method has @Operation for ${missing.join(', ')}.`);
  }

  get all(): Served[] {
    return [...this.byMethod.values()];
  }

  get(method: string): Served {
    const served = this.byMethod.get(method);
    if (served) return served;
    throw new HandbackError(
      'ROUTE_NOT_FOUND',
      `There is no method ${quoted(method)}. Check its name, or upgrade the control plane.`,
    );
  }
}

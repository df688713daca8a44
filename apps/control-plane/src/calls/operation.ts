import { SetMetadata } from '@nestjs/common';
import type { Method, RequestOf, ResponseOf } from '#protocol';
import type { PoolWriter } from '../pools/pools.js';
import type { Class } from '../validation/shape.js';
import type { ApiCaller } from './callers.js';

/** What an operation is given besides its request. */
export interface Call {
  writer: PoolWriter;
  caller: ApiCaller;
}

export interface OperationMetadata {
  method: Method;
  dto: Class<object>;
  createsPool: boolean;
  /** It waits for something outside, under a time limit of its own, so a standby that forwards it sets none. */
  isSlow: boolean;
}

export const OPERATION = Symbol('operation');

/**
 * Makes a controller's method serve `method` over HTTP, as a unary gRPC call and on the stream. It runs on the replica
 * that writes the pool. Calls on a stream take effect in order only if it reaches the writer before its first `await`.
 */
export function Operation<M extends Method, Dto extends RequestOf<M> & object>(
  method: M,
  dto: Class<Dto>,
  { createsPool = false, isSlow = false } = {},
) {
  return <Handler extends (request: Dto, call: Call) => Promise<ResponseOf<M>>>(
    controller: object,
    name: string,
    descriptor: TypedPropertyDescriptor<Handler>,
  ): void => {
    const metadata: OperationMetadata = { method, dto, createsPool, isSlow };
    SetMetadata(OPERATION, metadata)(controller, name, descriptor);
  };
}

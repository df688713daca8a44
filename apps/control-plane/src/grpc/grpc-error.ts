import { Metadata, type StatusObject } from '@grpc/grpc-js';
import { CODE_TRAILER, type wire } from '#protocol';
import { grpcStatusOf } from '../calls/problems.js';
import { wellFormed } from './value-codec.js';

export function grpcError(problem: wire.Problem): StatusObject {
  const metadata = new Metadata();
  metadata.set(CODE_TRAILER, problem.code);
  return { code: grpcStatusOf(problem), details: wellFormed(problem.detail), metadata };
}

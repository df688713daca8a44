import { randomUUID } from 'node:crypto';
import { IsOptional } from 'class-validator';
import type { WorkerState } from '#domain';
import type { RequestOf } from '#protocol';
import { DAY_MS, IsInteger, IsName, IsNames, IsOneOf, MAX_UINT32 } from '../validation/fields.js';
import { PagedDto, WorkerDto } from './common.dto.js';

export const WORKER_STATES: WorkerState[] = ['ACCEPTING', 'DRAINING', 'QUIESCED', 'STOPPED'];

export class RegisterWorkerDto implements RequestOf<'RegisterWorker'> {
  @IsName() name!: string;
  @IsOptional() @IsNames() runTypes: string[] = [];
  @IsOptional() @IsInteger(100, DAY_MS) leaseMs?: number;
  @IsOptional() @IsName() version?: string;
  @IsOptional() @IsNames() resumes?: string[];
  @IsOptional() @IsNames() lookupTypes?: string[];
  @IsOptional() @IsName(randomUUID) requestId!: string;
}

export class DrainWorkerDto extends WorkerDto implements RequestOf<'DrainWorker'> {
  @IsInteger(0, MAX_UINT32) deadlineMs!: number;
  @IsOptional() @IsOneOf('worker', 'operator') by?: 'worker' | 'operator';
}

export class ListWorkersDto extends PagedDto implements RequestOf<'ListWorkers'> {
  @IsOptional() @IsOneOf(...WORKER_STATES) state?: WorkerState;
  @IsOptional() @IsName() name?: string;
  @IsOptional() @IsName() version?: string;
}

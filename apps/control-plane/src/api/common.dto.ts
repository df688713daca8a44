import { IsOptional } from 'class-validator';
import { IsInteger, IsName, IsRunId, Satisfies } from '../validation/fields.js';

export const DEFAULT_PAGE_SIZE = 100;
const MAX_PAGE_SIZE = 1000;
export const MAX_ATTEMPTS = 1000;

export const IsToken = () => IsInteger(1, Number.MAX_SAFE_INTEGER);

const IsCursor = () =>
  Satisfies('the "next" of the page before', (it) => typeof it === 'string' && /^[\w-]{1,2000}$/.test(it), {});

export class PagedDto {
  @IsOptional() @IsCursor() after?: string;
  @IsOptional() @IsInteger(1, MAX_PAGE_SIZE) limit?: number;
}

export class WorkerDto {
  @IsName() workerId!: string;
}

export class RunDto {
  @IsRunId() runId!: string;
}

export class UnderClaimDto extends RunDto {
  @IsToken() token!: number;
}

export class EffectDto {
  @IsName() key!: string;
}

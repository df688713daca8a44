import { IsOptional } from 'class-validator';
import { MAX_WAIT_MS, type RequestOf } from '#protocol';
import { IsInteger, IsName, IsPayload, IsRunId, MAX_UINT32 } from '../validation/fields.js';
import { PagedDto, RunDto, UnderClaimDto } from './common.dto.js';

export class ReportProgressDto extends UnderClaimDto implements RequestOf<'ReportProgress'> {
  @IsName() id!: string;
  @IsPayload() value?: unknown;
}

export class AwaitProgressDto extends RunDto implements RequestOf<'AwaitProgress'> {
  @IsOptional() @IsInteger(0, MAX_UINT32) after?: number;
  @IsOptional() @IsInteger(0, MAX_WAIT_MS) waitMs?: number;
}

export class ListWaitsDto extends PagedDto implements RequestOf<'ListWaits'> {
  @IsOptional() @IsRunId() runId?: string;
}

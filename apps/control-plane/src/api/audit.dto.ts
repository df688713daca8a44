import { IsOptional } from 'class-validator';
import type { RequestOf } from '#protocol';
import { IsName, IsRunId, IsTime } from '../validation/fields.js';
import { PagedDto } from './common.dto.js';

class AuditDto extends PagedDto {
  @IsOptional() @IsRunId() runId?: string;
  @IsOptional() @IsName() workerId?: string;
}

export class ListOwnershipDto extends AuditDto implements RequestOf<'ListOwnership'> {
  @IsOptional() @IsTime() at?: string;
}

export class ListEventsDto extends AuditDto implements RequestOf<'ListEvents'> {
  @IsOptional() @IsName() key?: string;
}

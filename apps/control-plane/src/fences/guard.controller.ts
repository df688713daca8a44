import { Controller } from '@nestjs/common';
import { IsOptional } from 'class-validator';
import { admitRequest } from '#domain';
import type { RequestOf } from '#protocol';
import { EffectDto, IsToken } from '../api/common.dto.js';
import { Operation, type Call } from '../calls/operation.js';
import { IsFlag, IsInteger, MAX_UINT32 } from '../validation/fields.js';

class AdmitAttemptDto extends EffectDto implements RequestOf<'AdmitAttempt'> {
  @IsToken() token!: number;
  @IsInteger(1, MAX_UINT32) attempt!: number;
  @IsOptional() @IsFlag() probe?: boolean;
}

@Controller()
export class GuardController {
  @Operation('AdmitAttempt', AdmitAttemptDto)
  admit(request: AdmitAttemptDto, { writer, caller }: Call) {
    return writer.execute(admitRequest, request, caller.actor);
  }
}

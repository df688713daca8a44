import { Controller } from '@nestjs/common';
import { needingAttention } from '#domain';
import { streamOf } from '#engine';
import { readEvents, type Listing } from '#projections';
import { Operation, type Call } from '../calls/operation.js';
import { Pools, type PoolWriter } from '../pools/pools.js';
import { Setup } from '../setup.js';
import { ListEventsDto, ListOwnershipDto } from './audit.dto.js';
import { PagedDto } from './common.dto.js';
import { pageOfAttention, pageOfRevisions } from './pages.js';
import { attentionView, msOf, ownershipView } from './views.js';

@Controller()
export class AuditController {
  constructor(
    private readonly pools: Pools,
    private readonly setup: Setup,
  ) {}

  @Operation('ListAttention', PagedDto)
  async attention(query: PagedDto, { writer }: Call) {
    const [all, now] = await writer.read(
      (pool, { now }) => [needingAttention(pool, this.pools.surroundings(now)), now] as const,
    );
    const { items, next } = pageOfAttention(all, query);
    return { items: items.map((item) => attentionView(item, now)), next };
  }

  @Operation('ListOwnership', ListOwnershipDto)
  async ownership(query: ListOwnershipDto, { writer }: Call) {
    const { readModel } = await writer.projections();
    const { items, next } = await readModel.ownership({ ...query, at: msOf(query.at) });
    return { items: items.map(ownershipView), next };
  }

  @Operation('ListEvents', ListEventsDto)
  async events(query: ListEventsDto, { writer }: Call) {
    const { items, next } = await revisionsFor(query, writer);
    return { items: await readEvents(this.setup.eventLog, streamOf(writer.name), items), next };
  }
}

async function revisionsFor(query: ListEventsDto, writer: PoolWriter): Promise<Listing<number>> {
  if (query.runId ?? query.workerId ?? query.key) return (await writer.projections()).readModel.history(query);
  // The log must stay readable when the projections are behind or broken.
  return pageOfRevisions(await writer.read((pool) => pool.length), query);
}

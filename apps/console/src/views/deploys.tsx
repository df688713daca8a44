import { useState } from 'preact/hooks';
import type { Deploy, Drain } from '#protocol/wire';
import { Empty, Loaded, More, Page, Table } from '../parts/layout.js';
import { Badge, Link, plural, When } from '../parts/values.js';
import { useLive, useSession } from '../session.js';
import { fineDuration, iso } from '../time.js';

const MOST_DEPLOYS = 20;
const MOST_DRAINS = 200;
/** So that a timeline opens on the worker still at work. */
const LEAD_IN_MS = 500;

const FIGURES = {
  unknown_count: 'Left UNKNOWN',
  missedDeadlines: 'Missed deadlines',
  lost: 'Workers lost',
  stale_claim_rejections: 'Stale rejections',
  acceptedProbes: 'Old tokens accepted',
  longestDrainMs: 'Longest drain',
} as const;
type Figure = keyof typeof FIGURES;

const nameOf = (version?: string) => version ?? 'no version';

export function Deploys() {
  return (
    <Page title="Deploys" lead="How the workers of each version left, newest first, against the deploy before.">
      <Loaded live={useLive((api) => api.list('ListDeploys', {}, MOST_DEPLOYS))}>
        {(deploys) => (
          <>
            {deploys.items.length === 0 && (
              <Empty title="No deploys yet">A version shows here once one of its workers drains or is lost.</Empty>
            )}
            {deploys.items.map((deploy, index) => (
              <Report key={deploy.version ?? ''} deploy={deploy} isNewest={index === 0} />
            ))}
            <More list={deploys} what="of the newest deploys" />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Report({ deploy, isNewest }: { deploy: Deploy; isNewest: boolean }) {
  const { href } = useSession();
  const { version, drains, draining, accepting, handedBack, latestAt } = deploy;
  const [isOpen, setOpen] = useState(isNewest);
  const from = iso(Date.parse(deploy.drain_started_at ?? latestAt) - LEAD_IN_MS);
  return (
    <section class="card" aria-label={nameOf(version)}>
      <div class="heading">
        <h2>{nameOf(version)}</h2>
        {draining > 0 && <Badge state={`${draining} draining`} tone="warn" />}
        {accepting > 0 && <Badge state={`${accepting} still accepting`} tone="busy" />}
        <span class="muted">
          {plural(drains, 'drain')}, {plural(handedBack, 'run')} handed back, until{' '}
          <When time={deploy.quiesced_at ?? latestAt} />
        </span>
        <a href={href('timeline', undefined, { from })}>Show on the timeline</a>
      </div>
      <dl class="figures">
        {Object.keys(FIGURES).map((figure) => (
          <FigureCell deploy={deploy} figure={figure as Figure} />
        ))}
      </dl>
      {drains > 0 && (
        <details open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
          <summary>Each drain</summary>
          {isOpen && <Drains version={version} />}
        </details>
      )}
    </section>
  );
}

function FigureCell({ deploy, figure }: { deploy: Deploy; figure: Figure }) {
  const { trend } = deploy;
  const show = figure === 'longestDrainMs' ? fineDuration : String;
  const change = trend?.[figure] ?? 0;
  const words = change === 0 ? 'same as' : `${change > 0 ? '▲ up' : '▼ down'} ${show(Math.abs(change))} from`;
  return (
    <div>
      <dt>{FIGURES[figure]}</dt>
      <dd>
        <strong>{show(deploy[figure])}</strong>
        {trend && (
          <small class={change > 0 ? 'bad' : change < 0 ? 'good' : ''}>
            {words} <bdi>{nameOf(trend.previousVersion)}</bdi>
          </small>
        )}
      </dd>
    </div>
  );
}

function Drains({ version }: { version?: string }) {
  return (
    <Loaded live={useLive((api) => api.list('ListDrains', { version }, MOST_DRAINS))}>
      {(drains) => (
        <>
          <Table
            label={`Drains of ${nameOf(version)}`}
            items={drains.items.filter((it) => it.version === version)}
            keyOf={(it) => it.workerId}
            columns={{
              Worker: (it) => <Link view="workers" id={it.workerId} text={it.name} />,
              Outcome: (it) => <DrainOutcome drain={it} />,
              'Started (UTC)': (it) => <When time={it.drain_started_at} />,
              Deadline: (it) => <When time={it.drain_deadline_at} />,
              Quiesced: (it) => it.quiesced_at && <When time={it.quiesced_at} />,
              UNKNOWN: (it) => it.unknown_count,
              'Stale rejections': (it) => it.stale_claim_rejections,
              'Old tokens': (it) => (it.probes.length > 0 ? <Probes drain={it} /> : undefined),
            }}
          />
          <More list={drains} what="of the newest drains" />
        </>
      )}
    </Loaded>
  );
}

export function DrainOutcome({ drain }: { drain: Drain }) {
  if (!drain.quiesced_at) return <Badge state={drain.lost ? 'LOST' : 'DRAINING'} />;
  if (drain.deadlineReached) return <Badge state="Missed its deadline" tone="warn" />;
  const length = fineDuration(Date.parse(drain.quiesced_at) - Date.parse(drain.drain_started_at));
  return <Badge state={`Drained in ${length}`} tone="good" />;
}

export const Probes = ({ drain }: { drain: Drain }) => (
  <>
    {drain.probes.map(({ tool, result, detail }) => (
      <div title={detail}>
        <bdi>{tool}</bdi> <Badge state={result} />
      </div>
    ))}
  </>
);

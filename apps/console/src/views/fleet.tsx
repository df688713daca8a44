import type { Blocker, Condition, Drain, Worker } from '#protocol/wire';
import type { Api } from '../api.js';
import { Card, Empty, Facts, Loaded, More, Page, Table } from '../parts/layout.js';
import { Story } from '../parts/story.js';
import { Age, Badge, Link, plural, When } from '../parts/values.js';
import { useLive, useSession } from '../session.js';
import { duration, useNow } from '../time.js';
import { DrainOutcome, Probes } from './deploys.js';

const CONDITIONS = {
  runExecution: 'Run execution',
  toolDispatch: 'Tool dispatch',
  browserSession: 'Browser session',
  outboundDelivery: 'Outbound delivery',
} as const;
const LIVE_STATES = ['DRAINING', 'QUIESCED', 'ACCEPTING'];
const MOST_WORKERS_PER_STATE = 200;
const MOST_STOPPED = 20;

export const stateOf = ({ state, lost }: { state: string; lost: boolean }): string => (lost ? 'LOST' : state);

async function loadFleet(api: Api) {
  const [stopped, ...lists] = await Promise.all([
    api.list('ListWorkers', { state: 'STOPPED' }, MOST_STOPPED),
    ...LIVE_STATES.map((state) => api.list('ListWorkers', { state }, MOST_WORKERS_PER_STATE)),
  ]);
  // A worker that changes state meanwhile can be in two answers.
  const byId = new Map(lists.flatMap(({ items }) => items).map((worker) => [worker.workerId, worker]));
  return { stopped, live: { items: [...byId.values()], more: lists.some(({ more }) => more) } };
}

export function Fleet() {
  return (
    <Page title="Fleet" lead="A worker is safe to stop when all four of its conditions are clear.">
      <Loaded live={useLive(loadFleet)}>
        {({ live, stopped }) => (
          <>
            {live.items.length === 0 && (
              <Empty title="No worker is running">A worker shows here as soon as it registers with this pool.</Empty>
            )}
            {live.items.map((worker) => (
              <WorkerCard key={worker.workerId} worker={worker} mostBlockers={3} />
            ))}
            <More list={live} what="live workers" />
            {stopped.items.length > 0 && (
              <Card title="Stopped">
                <Table
                  label="Stopped workers"
                  items={stopped.items}
                  keyOf={(it) => it.workerId}
                  columns={{
                    Worker: (it) => <Link view="workers" id={it.workerId} text={it.name} />,
                    Version: (it) => it.version,
                    'Stopped (UTC)': (it) => it.stoppedAt && <When time={it.stoppedAt} />,
                    How: (it) => (it.drain ? <DrainOutcome drain={it.drain} /> : <Badge state={stateOf(it)} />),
                    'Stale rejections': (it) => it.staleClaimRejections,
                  }}
                />
                <More list={stopped} what="of the newest" />
              </Card>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}

function WorkerCard({ worker, mostBlockers }: { worker: Worker; mostBlockers: number }) {
  const { workerId, name, version, state, claims, drain, safeToStop } = worker;
  return (
    <section class={`card worker ${state.toLowerCase()}`} aria-label={name}>
      <header>
        <h2>
          <Link view="workers" id={workerId} text={name} />
        </h2>
        <p>
          <Badge state={stateOf(worker)} /> <bdi class="muted">{version}</bdi>
        </p>
        {state === 'DRAINING' && drain ? (
          <Deadline drain={drain} />
        ) : (
          <p class="muted">Holds {plural(claims.length, 'run')}</p>
        )}
      </header>
      {Object.entries(CONDITIONS).map(([field, title]) => (
        <ConditionCell
          title={title}
          condition={safeToStop![field as keyof typeof CONDITIONS]!}
          most={mostBlockers}
          workerId={workerId}
        />
      ))}
    </section>
  );
}

function Deadline({ drain }: { drain: Drain }) {
  const [startedAt, deadlineAt] = [Date.parse(drain.drain_started_at), Date.parse(drain.drain_deadline_at)];
  const leftMs = Math.max(0, deadlineAt - useNow());
  return (
    <div class="deadline">
      <span role="timer">{leftMs > 0 ? `Deadline in ${duration(leftMs)}` : 'Deadline reached'}</span>
      <progress aria-label="Time left" max={deadlineAt - startedAt} value={leftMs} />
    </div>
  );
}

function ConditionCell(props: { title: string; condition: Condition; most: number; workerId: string }) {
  const { title, condition, most, workerId } = props;
  const { safe, blockers } = condition;
  return (
    <div class={`condition ${safe ? 'clear' : 'blocked'}`} role="group" aria-label={title}>
      <h3>{title}</h3>
      <p>{safe ? 'Clear' : `Blocked by ${blockers.length}`}</p>
      <ul>
        {blockers.slice(0, most).map((blocker) => (
          <li key={blocker.key ?? `${blocker.runId}\n${blocker.session}`}>
            <BlockerLink {...{ blocker }} /> {blocker.since && <Age since={blocker.since} />}
          </li>
        ))}
        {blockers.length > most && (
          <li key="more">
            <Link view="workers" id={workerId} text={`${blockers.length - most} more`} />
          </li>
        )}
      </ul>
    </div>
  );
}

const BlockerLink = ({ blocker: { runId, key, name, session } }: { blocker: Blocker }) =>
  key ? (
    <Link view="effects" id={key} text={`${name} of ${runId}`} />
  ) : (
    <Link view="runs" id={runId} text={session ? `session ${session} of ${runId}` : runId} />
  );

export function WorkerDetail({ workerId }: { workerId: string }) {
  const { href } = useSession();
  const live = useLive((api) => api.call('GetWorker', { workerId }));
  const timeline = <a href={href('timeline', undefined, { worker: workerId })}>Show on the timeline</a>;
  return (
    <Page title={`Worker ${live.data?.name ?? workerId}`} beside={live.data && timeline}>
      <Loaded live={live}>
        {(worker) => (
          <>
            <WorkerCard worker={worker} mostBlockers={Infinity} />
            <div class="columns">
              <Story of={{ workerId }} />
              <Card title="Details">
                <Facts
                  of={{
                    Id: <code>{workerId}</code>,
                    'Run types': worker.runTypes.join(', '),
                    'Looks up': worker.lookupTypes.join(', '),
                    Lease: duration(worker.leaseMs),
                    Registered: <When time={worker.registeredAt} />,
                    Stopped: worker.stoppedAt && <When time={worker.stoppedAt} />,
                    Drain: worker.drain && <DrainOutcome drain={worker.drain} />,
                    'Left UNKNOWN': worker.drain?.unknown_count,
                    'Stale rejections': worker.staleClaimRejections,
                    'Old tokens': worker.drain?.probes.length ? <Probes drain={worker.drain} /> : undefined,
                  }}
                />
              </Card>
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}

import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { Empty, Loaded, Page } from '../parts/layout.js';
import { useLive, useSession } from '../session.js';
import { Navigation, parametersOf } from './navigation.js';
import { Replay } from './replay.js';
import { loadWindow, WINDOW_EVENTS, type LogWindow, type Scope, type Start } from './window.js';

/** Safari refuses a page that rewrites its address too often. */
const ADDRESS_DELAY_MS = 400;
const MOST_CHOICES = 200;

let visits = 0;

export function Timeline({ parameters }: { parameters: URLSearchParams }) {
  const [runId, workerId, from] = ['run', 'worker', 'from'].map((name) => parameters.get(name) || undefined);
  const [after, at, events] = ['after', 'at', 'events'].map((name) =>
    /^-?\d+$/.test(parameters.get(name) ?? '') ? Number(parameters.get(name)) : undefined,
  );
  const scope = runId ? { runId } : { workerId };
  const size = Math.max(1, Math.min(events ?? WINDOW_EVENTS, WINDOW_EVENTS));
  const start = after !== undefined || from ? { after, from, size } : undefined;
  // The slider rewrites the address in silence, so a link back to the same parameters must start afresh too.
  const visit = useMemo(() => ++visits, [parameters]);
  return (
    <Page title="Timeline" beside={<Narrow key={visit} scope={scope} from={from} />}>
      <Stretch key={visit} scope={scope} start={start} at={at} />
    </Page>
  );
}

function Narrow({ scope, from }: { scope: Scope; from?: string }) {
  const { api, href } = useSession();
  const { data } = useLive(() => api.list('ListWorkers', {}, MOST_CHOICES));
  async function show(form: HTMLFormElement) {
    const { subject, time } = Object.fromEntries(new FormData(form)) as { subject: string; time: string };
    const name = subject.trim() || undefined;
    const named = data?.items.find((it) => it.name === name);
    const worker = named ?? (name && (await api.call('GetWorker', { workerId: name }).catch(() => undefined)));
    const from = time ? new Date(`${time}Z`).toISOString() : undefined;
    location.hash = href('timeline', undefined, worker ? { worker: worker.workerId, from } : { run: name, from });
  }
  return (
    <form
      class="narrow"
      aria-label="Narrow the timeline"
      onSubmit={(event) => {
        event.preventDefault();
        void show(event.currentTarget);
      }}
    >
      <label class="inline">
        Run or worker
        <input
          name="subject"
          list="workers"
          defaultValue={scope.runId ?? scope.workerId}
          placeholder="All"
          autocomplete="off"
        />
      </label>
      <datalist id="workers">
        {[...new Set(data?.items.map(({ name }) => name))].map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <label class="inline">
        From (UTC)
        <input name="time" type="datetime-local" step="1" defaultValue={from?.slice(0, 19)} />
      </label>
      <button>Show</button>
    </form>
  );
}

function Stretch({ scope, start, at }: { scope: Scope; start?: Start; at?: number }) {
  const { href } = useSession();
  // While a person replays a window, it must hold still.
  const [held, hold] = useState<{ window: LogWindow; revision: number }>();
  const isStill = useRef(false);
  isStill.current = held !== undefined || start !== undefined;
  const live = useLive<LogWindow>(async (api, previous) =>
    previous && isStill.current ? previous : loadWindow(api, scope, start, previous),
  );

  useEffect(() => {
    if (!held) return undefined;
    const place = { after: held.window.events[0]!.revision - 1, events: start?.size, at: held.revision };
    const [shown, address] = [location.hash, href('timeline', undefined, parametersOf(scope, place))];
    const timer = setTimeout(
      () => location.hash === shown && history.replaceState(null, '', address),
      ADDRESS_DELAY_MS,
    );
    return () => clearTimeout(timer);
  }, [held]);

  const isWhole = !scope.runId && !scope.workerId;
  return (
    <Loaded live={{ ...live, data: held?.window ?? live.data }}>
      {(window) => {
        if (window.events.length === 0) {
          return (
            <Empty title="No events to show">
              {isWhole && !start ? (
                'Each worker gets a lane here once it registers.'
              ) : (
                <>
                  Check the id and the time, or <a href={href('timeline')}>show the whole pool</a>.
                </>
              )}
            </Empty>
          );
        }
        const revision = held?.revision ?? at;
        return (
          <>
            <Navigation
              {...{ window, scope, revision }}
              size={start?.size}
              isLive={!isStill.current}
              onLive={() => hold(undefined)}
            />
            <Replay
              window={window}
              scope={scope}
              revision={revision}
              onMove={(revision) => hold({ window, revision })}
            />
          </>
        );
      }}
    </Loaded>
  );
}

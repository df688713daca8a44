import { connect, type Socket } from 'node:net';
import { createInterface } from 'node:readline';

interface AboutAttempt {
  key: string;
  attempt: number;
  token: number;
}

/** Where a worker waits for the drill's word. */
export type Point =
  | { type: 'claimed'; token: number }
  | ({ type: 'intended' } & AboutAttempt)
  | ({ type: 'performed'; status: string; result?: unknown; providerId?: string } & AboutAttempt);

/** What it tells the drill in passing. None holds a header's value, a query or a body. */
export type Note =
  | ({ type: 'performing' } & AboutAttempt)
  | { type: 'answered'; method: 'Heartbeat' | 'ReportOutcome' }
  | { type: 'wrote-in-step'; step: string; request: string }
  | ({
      type: 'sent';
      request: string;
      /** The name of its idempotency header. */
      header?: string;
      /** Whether that header holds the key, or if it has none, whether the URL or another header does. */
      carriesKey: boolean;
      /** A digest of what that header holds besides the key. */
      remainder?: string;
    } & AboutAttempt);

/** JSON lines to the drill. It answers a point with its id, when the worker may go on. */
export class Channel {
  private readonly socket: Socket;
  private readonly waiting = new Map<string, () => void>();
  private pointsReached = 0;

  constructor(path: string) {
    this.socket = connect(path).unref();
    // The drill is gone, even if by SIGKILL, and nobody else will end this process.
    this.socket.on('close', () => process.exit(1));
    createInterface({ input: this.socket })
      .on('error', () => {})
      .on('line', (id) => this.waiting.get(id)?.());
  }

  tell(message: Note | (Point & { id: string })): void {
    this.socket.write(`${JSON.stringify(message)}\n`);
  }

  pauseAt(point: Point): Promise<void> {
    const id = String(++this.pointsReached);
    this.tell({ ...point, id });
    return new Promise((resolve) => this.waiting.set(id, resolve));
  }
}

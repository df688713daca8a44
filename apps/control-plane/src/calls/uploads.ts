import { Injectable } from '@nestjs/common';
import { HandbackError, type Method } from '#protocol';

/** A body or message of up to this size is read whatever the load. Every heartbeat is one. */
export const SMALL_UPLOAD_BYTES = 64 * 1024;
const ROOM_BYTES = 32 * 2 ** 20;
/** A sender that has frozen must not keep its room from the others. */
const STALLED_AFTER_MS = 10_000;

const REPORTS: Method[] = ['ReportOutcome', 'RecordGatewayAnswer', 'AnswerLookup', 'CompleteRun', 'FailRun'];
/** What reports work that has been done is never refused for load. It waits, unread, for its turn. */
export const isReport = (method: string | undefined): boolean => REPORTS.includes(method as Method);

export const tooManyUploads = (): HandbackError =>
  new HandbackError('OVERLOADED', 'Too many large requests are coming at once. Nothing was done. Try again shortly.');

export interface Sender {
  /** It has room, and may be read. */
  onTurn(): void;
  onStall(): void;
}

/** One large body or message, from its first byte until it has been dealt with. */
export class Upload {
  hasRoom = false;
  private stall?: NodeJS.Timeout;

  constructor(
    readonly bytes: number,
    private readonly room: Room,
    private readonly sender: Sender,
  ) {}

  begin(): void {
    this.hasRoom = true;
    this.stall = setTimeout(() => this.sender.onStall(), STALLED_AFTER_MS).unref();
    this.sender.onTurn();
  }

  noteProgress(): void {
    this.stall?.refresh();
  }

  noteArrival(): void {
    clearTimeout(this.stall);
    this.stall = undefined;
  }

  /** Gives up its room, or its place in the queue. It may be called twice. */
  end(): void {
    this.noteArrival();
    this.room.queue.delete(this);
    const bytes = this.hasRoom ? this.bytes : 0;
    this.hasRoom = false;
    this.room.add(-bytes);
  }
}

class Room {
  readonly queue = new Set<Upload>();
  private takenBytes = 0;

  fits(bytes: number): boolean {
    return this.takenBytes + bytes <= ROOM_BYTES;
  }

  add(bytes: number): void {
    this.takenBytes += bytes;
    for (const upload of this.queue) {
      if (!this.fits(upload.bytes)) return;
      this.queue.delete(upload);
      this.takenBytes += upload.bytes;
      upload.begin();
    }
  }
}

/**
 * Caps the memory that large requests take, over all transports. Each takes room for its whole size before it is
 * read, so none is left half read. Reports have a room of their own, which no flood of other requests can fill.
 */
@Injectable()
export class Uploads {
  private readonly reports = new Room();
  private readonly others = new Room();

  /** Nothing, if it must be refused. Otherwise `onTurn` is called, perhaps before this returns. */
  admit(bytes: number, mayRefuse: boolean, sender: Sender): Upload | undefined {
    const room = mayRefuse ? this.others : this.reports;
    if (mayRefuse && !room.fits(bytes)) return undefined;
    const upload = new Upload(bytes, room, sender);
    room.queue.add(upload);
    room.add(0);
    return upload;
  }

  /** Counts a payload that could not be refused, so that reports are read no faster than the store takes them. */
  occupy(bytes: number): () => void {
    this.reports.add(bytes);
    return () => this.reports.add(-bytes);
  }
}

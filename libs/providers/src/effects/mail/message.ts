import { invalidInput, isObject, objectOf } from '../shared/input.js';
import { load } from './server.js';

/** `ada@example.com`, `Ada <ada@example.com>`, or the two parts. */
export type Address = string | { name?: string; address: string };

export interface EmailInput {
  from?: Address;
  to?: Address | Address[];
  cc?: Address | Address[];
  bcc?: Address | Address[];
  replyTo?: Address | Address[];
  subject?: string;
  text?: string;
  html?: string;
  inReplyTo?: string;
  references?: string | string[];
  headers?: Record<string, string>;
  attachments?: { filename: string; content: string; encoding?: 'base64'; contentType?: string; cid?: string }[];
}

export interface Message {
  messageId: string;
  from: string;
  to: string[];
  raw: Buffer;
}

export const KEY_HEADER = 'X-Handback-Key';

const FIELDS = 'from to cc bcc replyTo subject text html inReplyTo references headers attachments'.split(' ');
const ATTACHMENT_FIELDS = 'filename content encoding contentType cid'.split(' ');
/** These would change who gets the message, how it is read, or how it is found. */
const RESERVED_HEADER = /^(from|sender|to|cc|bcc|reply-to|subject|message-id|mime-version|content-.*|x-handback-key)$/i;

/** Nodemailer reads files and URLs, and takes raw headers, where it is given objects. So only strings reach it. */
export async function compose(input: EmailInput, defaultFrom: Address | undefined, key: string): Promise<Message> {
  const [{ default: MailComposer }, { default: parse }] = await load(
    'nodemailer',
    Promise.all([import('nodemailer/lib/mail-composer'), import('nodemailer/lib/addressparser')]),
  );
  const addresses = (field: string, value: unknown) =>
    [value ?? []].flat().flatMap((it: unknown) => {
      if (typeof it === 'string' && /[\r\n]/.test(it.trim())) throw invalidInput(`"${field}" has a line break.`);
      const parsed = isObject(it) ? [it] : parse(textOf(it, field), { flatten: true });
      return parsed.map(({ name, address }) => {
        if (typeof address !== 'string' || !/^[^\s<>,;]+@[^\s<>,;@]+$/.test(address)) {
          throw invalidInput(`"${field}" has something that is not an e-mail address: ${JSON.stringify(it)}.`);
        }
        return { name: textOf(name, field) ?? '', address };
      });
    });

  onlyFields(objectOf(input), FIELDS, 'A message');
  const [from, ...others] = addresses('from', input.from ?? defaultFrom);
  if (!from || others.length > 0) throw invalidInput('A message needs one "from", in its input or in the options.');
  const node = new MailComposer({
    from,
    to: addresses('to', input.to),
    cc: addresses('cc', input.cc),
    bcc: addresses('bcc', input.bcc),
    replyTo: addresses('replyTo', input.replyTo),
    subject: textOf(input.subject, 'subject'),
    text: textOf(input.text, 'text'),
    html: textOf(input.html, 'html'),
    inReplyTo: textOf(input.inReplyTo, 'inReplyTo'),
    references: [input.references ?? []].flat().map((it) => textOf(it, 'references') ?? ''),
    // Some services replace the Message-ID.
    headers: { ...headersOf(input.headers ?? {}), [KEY_HEADER]: key },
    attachments: [input.attachments ?? []].flat().map(attachmentOf),
    disableFileAccess: true,
    disableUrlAccess: true,
  }).compile();

  const envelope = node.getEnvelope();
  if (envelope.to.length === 0) throw invalidInput('A message needs an address in "to", "cc" or "bcc".');
  const sender = envelope.from as string;
  const messageId = `<${key}@${sender.split('@').at(-1)}>`;
  node.setHeader('Message-ID', messageId);
  return { messageId, from: sender, to: envelope.to, raw: await node.build() };
}

function textOf(value: unknown, field: string): string | undefined {
  if (value == null || typeof value === 'string') return value ?? undefined;
  throw invalidInput(`"${field}" must be a string.`);
}

function onlyFields(value: object, fields: string[], what: string): void {
  const unknown = Object.keys(value).find((field) => !fields.includes(field));
  if (unknown) throw invalidInput(`${what} has no field "${unknown}". It has: ${fields.join(', ')}.`);
}

function headersOf(headers: unknown): Record<string, string> {
  const entries = Object.entries(objectOf(headers, '"headers"')).map(([name, value]) => {
    if (!/^[\w-]+$/.test(name) || RESERVED_HEADER.test(name) || name === 'key') {
      throw invalidInput(`"headers" cannot set ${JSON.stringify(name)}.`);
    }
    return [name, textOf(value, `headers.${name}`) ?? ''] as const;
  });
  return Object.fromEntries(entries);
}

function attachmentOf(value: unknown): Record<string, string | undefined> {
  const attachment = objectOf(value, 'An attachment');
  onlyFields(attachment, ATTACHMENT_FIELDS, 'An attachment');
  return Object.fromEntries(Object.entries(attachment).map(([field, it]) => [field, textOf(it, field)]));
}

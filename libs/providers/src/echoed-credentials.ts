const HOLDS_CREDENTIALS = /auth|key|token|secret|cookie|password|credential|signature|session/i;
/** Anything shorter would turn up in answers by chance. */
const SHORTEST_SECRET = 8;

export const redact = (text: string, secrets: string[]): string =>
  secrets.reduce((rest, it) => (it.length < SHORTEST_SECRET ? rest : rest.replaceAll(it, '[redacted]')), text);

/** Answers are stored in the log, so whatever a provider echoes of these headers' credentials is taken out. */
export function withoutCredentials(text: string, headers: Record<string, string> = {}): string {
  const secrets = Object.entries(headers)
    .filter(([name]) => HOLDS_CREDENTIALS.test(name))
    // What follows a scheme such as "Bearer", or each value of a list such as "a=1; b=2".
    .flatMap(([, value]) => value.split(/[;,]/).map((part) => part.trim().replace(/^.* |^[\w-]+=(?=[^=])/g, '')));
  return redact(text, secrets);
}

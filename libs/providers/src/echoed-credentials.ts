const HOLDS_CREDENTIALS = /auth|key|token|secret|cookie|password|credential|signature|session/i;
/** Anything shorter would turn up in answers by chance. */
const SHORTEST_SECRET = 8;

/** Answers are stored in the log, so whatever a provider echoes of these headers' credentials is taken out. */
export function withoutCredentials(text: string, headers: Record<string, string> = {}): string {
  return (
    Object.entries(headers)
      .filter(([name]) => HOLDS_CREDENTIALS.test(name))
      // What follows a scheme such as "Bearer", or each value of a list such as "a=1; b=2".
      .flatMap(([, value]) => value.split(/[;,]/).map((part) => part.trim().replace(/^.* |^[\w-]+=(?=[^=])/g, '')))
      .filter((secret) => secret.length >= SHORTEST_SECRET)
      .reduce((rest, secret) => rest.replaceAll(secret, '[redacted]'), text)
  );
}

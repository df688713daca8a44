import { validateHeaderName, validateHeaderValue } from 'node:http';

/** Fills in each `${NAME}` from the environment. `where` is the path of the key, for the message. */
export function resolveVariables(template: string, where: string): string {
  return template
    .replace(/\$\{([^}]*)\}/g, (_, variable: string) => {
      // A secret that was read from a file often ends with a newline.
      const found = process.env[variable]?.trim();
      if (!found) throw new Error(`${where} needs the environment variable ${variable}. Set it.`);
      return found;
    })
    .trim();
}

export function resolveHeaders(templates: Record<string, string>, where: string): Record<string, string> {
  const resolve = ([name, template]: [string, string]) => {
    const value = resolveVariables(template, `${where}.${name}`);
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      throw new Error(`${where}.${name} has a character that an HTTP header cannot hold. Remove it.`);
    }
    return [name, value] as const;
  };
  return Object.fromEntries(Object.entries(templates).map(resolve));
}

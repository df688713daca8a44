import { DEFAULT_SETTINGS, type Settings } from '#engine';
import type { ProviderLimit } from '#reconciler';

export interface Config {
  settings: Settings;
  providers: Map<string, Partial<ProviderLimit>>;
}

export function readConfig(_path: string | undefined): Promise<Config> {
  return Promise.resolve({ settings: DEFAULT_SETTINGS, providers: new Map() });
}

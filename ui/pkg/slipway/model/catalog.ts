// The admin cluster's templates, platforms and channels, and the form's choices among them.
import type { Versions } from './versions';

export interface Published {
  name: string;
  version: string;
  description?: string;
  namespaces?: string[];
}

export interface Variable {
  name: string;
  description?: string;
  default?: string;
  required?: boolean;
  secret?: boolean;
}

export interface Template extends Published {
  variables?: Variable[];
  workers?: string[];
}

export interface Platform extends Published {
  bundles: string[];
  defaultBundle?: string;
  steps?: { bundle: string; name: string; optional?: boolean }[];
  kubernetes?: string;
  upgradeFrom?: string;
}

export interface Channel {
  namespace: string;
  name: string;
  /** The last revision that succeeded. */
  current?: Versions;
}

export interface Catalog {
  /** The name of the KontainerDriver object, which every cluster's config must hold. */
  driverName: string;
  namespaces: string[];
  templates: Template[];
  platforms: Platform[];
  channels: Channel[];
}

/** Every template takes this variable. A new value replaces the machines. */
export const MACHINE_REVISION = 'MACHINE_REVISION';

export function takesVariable(template: Template | undefined, name: string): boolean {
  return name === MACHINE_REVISION || !!template?.variables?.some((variable) => variable.name === name);
}

/** Returns the bundle of a record that names none, or '' if it must name one. */
export function defaultBundle(platform?: Platform): string {
  return platform?.defaultBundle ?? (platform?.bundles.length === 1 ? platform.bundles[0] : '');
}

export function stepsOf(platform: Platform | undefined, bundle: string) {
  return platform?.steps?.filter((step) => step.bundle === (bundle || defaultBundle(platform))) ?? [];
}

export function usableIn<T extends Published>(all: T[], namespace: string): T[] {
  return all.filter((item) => !item.namespaces?.length || item.namespaces.includes(namespace));
}

export function namesOf(all: Published[]): string[] {
  return [...new Set(all.map((item) => item.name))].sort();
}

/** Lists the newest first. A pre-release is older than its release. */
export function versionsOf(all: Published[], name: string): string[] {
  const compare = (a: string, b: string) => a.localeCompare(b, 'en', { numeric: true });
  const release = (version: string) => version.split('-')[0];
  return all.filter((item) => item.name === name).map((item) => item.version)
    .sort((a, b) => compare(release(b), release(a)) || Number(a.includes('-')) - Number(b.includes('-')) || compare(b, a));
}

export function find<T extends Published>(all: T[], name: string, version: string): T | undefined {
  return all.find((item) => item.name === name && item.version === version);
}

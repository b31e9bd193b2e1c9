// The versions that a cluster runs, and the rules for moving from them.
import coerce from 'semver/functions/coerce';
import satisfies from 'semver/functions/satisfies';
import validRange from 'semver/ranges/valid';
import type { Published } from './catalog';
import type { Form } from './form';

export interface Versions { kubernetesVersion?: string; platform?: Published; template?: Published }

/** What a rollout or a rollback has put in place of the versions that the record's author wrote. */
export interface Assignment { to: Versions; overrides: Versions }

/** Gives the form each version that is assigned in place of the one that it has. */
export function showAssigned(form: Form, assigned?: Assignment): void {
  const { to, overrides } = assigned ?? {};
  if (to?.kubernetesVersion && withoutV(overrides?.kubernetesVersion) === withoutV(form.kubernetesVersion)) {
    form.kubernetesVersion = to.kubernetesVersion;
  }
  for (const kind of ['template', 'platform'] as const) {
    const [written, instead] = [overrides?.[kind], to?.[kind]];
    if (instead && written?.name === form[kind] && written.version === form[`${ kind }Version`]) {
      Object.assign(form, { [kind]: instead.name, [`${ kind }Version`]: instead.version });
    }
  }
}

export function withoutV(version = ''): string {
  return version.trim().replace(/^v/, '');
}

/** Compares releases, whatever their suffix. */
export function isLower(version: string, than?: string): boolean {
  const [a, b] = [coerce(version), coerce(than)];
  return !!a && !!b && a.compare(b) < 0;
}

export function minorsAbove(version: string, than?: string): number {
  const [a, b] = [coerce(version), coerce(than)];
  return a && b ? (a.major - b.major) * 1000 + a.minor - b.minor : 0;
}

/** Slipway's ranges may have commas. One that cannot be read here, as with !=, is left to the driver. */
export function isOutside(version: string, range?: string): boolean {
  const [release, valid] = [coerce(version), range && validRange(range.replace(/,/g, ' '))];
  return !!release && !!valid && !satisfies(release, valid);
}

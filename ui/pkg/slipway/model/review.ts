// Says in words what an edit will do, before it is saved.
import { MACHINE_REVISION } from './catalog';
import { same, toMap, type Form, type Pool } from './form';

export interface Review {
  deleted: string[];
  replaced: string[];
  changed: string[];
}

/** The fields whose change neither deletes anything nor replaces a machine, by their labels. */
const OTHER_FIELDS: Partial<Record<keyof Form, string>> = {
  name: 'The name in Rancher',
  platformVersion: "The platform's version",
  delivery: 'The delivery',
  valuesFrom: 'The list of Secrets with values',
  variablesFrom: 'The list of Secrets with variables',
  adoptedVersion: 'The adopted version',
  imagePullSecrets: 'The list of image pull secrets',
  register: 'The list of registrations',
  allow: 'The list of consents',
};

export function review(was: Form, is: Form): Review {
  const r: Review = { deleted: [], replaced: [], changed: [] };
  if (is.channel !== was.channel && is.channel) {
    r.replaced.push(`The cluster follows channel ${ is.channel }, whose rollouts bring it to the channel's versions and may replace its machines.`);
  } else if (is.channel !== was.channel) {
    r.changed.push(`The cluster leaves channel ${ was.channel }, and loses the values that it has from there.`);
  }
  reviewMachines(r, was, is);
  for (const pool of was.nodePools) {
    reviewPool(r, pool, is.nodePools.find(({ name }) => name === pool.name));
  }
  const added = is.nodePools.filter((pool) => !was.nodePools.some(({ name }) => name === pool.name));
  r.changed.push(...added.map((pool) => `Pool ${ pool.name } is added, with ${ machines(pool) }.`));
  if (added.length && !was.nodePools.length) {
    r.deleted.push('The workers that the template describes are deleted, unless a pool has their name.');
  }
  reviewPlatform(r, was, is);
  for (const [field, label] of Object.entries(OTHER_FIELDS) as [keyof Form, string][]) {
    if (!same(was[field], is[field])) {
      r.changed.push(`${ label } ${ goes(was[field], is[field]) }.`);
    }
  }
  r.changed.push(...differences('The rollout label', toMap(was.recordLabels), toMap(is.recordLabels)).map((text) => `${ text }.`));
  return r;
}

function reviewMachines(r: Review, was: Form, is: Form) {
  if (was.kubernetesVersion !== is.kubernetesVersion.trim()) {
    r.replaced.push(`Kubernetes ${ goes(was.kubernetesVersion, is.kubernetesVersion) }, which replaces every machine.`);
  }
  if (was.template !== is.template || was.templateVersion !== is.templateVersion) {
    r.replaced.push(`The template ${ goes(`${ was.template } ${ was.templateVersion }`, `${ is.template } ${ is.templateVersion }`) }, which may replace every machine.`);
  }
  r.replaced.push(...differences('The variable', was.variables, is.variables).map((text) => `${ text }, which ${ text.includes(MACHINE_REVISION) ? 'replaces' : 'may replace' } every machine.`));
  r.replaced.push(...differences('The variable', toMap(was.controlPlaneVariables), toMap(is.controlPlaneVariables)).map((text) => `${ text }, which may replace the control plane's machines.`));
  resize(r, 'The control plane', was.controlPlaneReplicas, is.controlPlaneReplicas);
}

function reviewPool(r: Review, was: Pool, is?: Pool) {
  if (!is) {
    r.deleted.push(`Pool ${ was.name } is deleted, with its ${ machines(was) }.`);
    return;
  }
  if (!was.autoscale && !is.autoscale) {
    resize(r, `Pool ${ is.name }`, was.replicas, is.replicas);
  } else if (machines(was) !== machines(is)) {
    r[most(is) < most(was) ? 'deleted' : 'changed'].push(`Pool ${ is.name } ${ goes(machines(was), machines(is)) }.`);
  }
  const parts = (pool: Pool) => ({ 'kind of worker': pool.from, labels: toMap(pool.labels), taints: pool.taints.filter(({ key }) => key), variables: toMap(pool.variables) });
  const changed = Object.entries(parts(is)).filter(([part, value]) => !same(value, (parts(was) as Record<string, unknown>)[part])).map(([part]) => part);
  if (changed.length) {
    r.replaced.push(`Pool ${ is.name } gets other ${ changed.join(' and ') }, which may replace its machines.`);
  }
}

function reviewPlatform(r: Review, was: Form, is: Form) {
  if (was.platform !== is.platform) {
    r[was.platform ? 'deleted' : 'changed'].push(was.platform ? `Platform ${ was.platform } is removed, with every step.` : `Platform ${ is.platform } is installed.`);
    return;
  }
  if (was.bundle !== is.bundle) {
    r.deleted.push(`The bundle ${ goes(was.bundle, is.bundle) }. Each step that the new one lacks is removed.`);
  }
  const only = (steps: string[], others: string[]) => steps.filter((step) => !others.includes(step));
  r.deleted.push(...[...only(was.enable, is.enable), ...only(is.disable, was.disable)].map((step) => `Step ${ step } is removed.`));
  r.changed.push(...[...only(is.enable, was.enable), ...only(was.disable, is.disable)].map((step) => `Step ${ step } is turned on.`));
  r.changed.push(...(['values', 'overrides'] as const).filter((field) => was[field] !== is[field]).map((field) => `The ${ field } change.`));
}

function resize(r: Review, subject: string, was: string, is: string) {
  if (Number(was) !== Number(is)) {
    r[Number(is) < Number(was) ? 'deleted' : 'changed'].push(`${ subject } goes from ${ was } to ${ count(is) }.`);
  }
}

function differences(subject: string, was: Record<string, string> = {}, is: Record<string, string> = {}): string[] {
  return Object.keys({ ...was, ...is }).filter((key) => was[key] !== is[key]).map((key) => `${ subject } ${ key } ${ goes(was[key], is[key]) }`);
}

function goes(was: unknown, is: unknown): string {
  const shown = (value: unknown) => [value].flat().join(', ').trim().replace(/^(.{60}).+$/s, '$1…') || 'none';
  return `goes from ${ shown(was) } to ${ shown(is) }`;
}

function count(machineCount: string): string {
  return `${ machineCount } ${ Number(machineCount) === 1 ? 'machine' : 'machines' }`;
}

function machines(pool: Pool): string {
  return pool.autoscale ? `${ pool.min }–${ count(pool.max) }` : count(pool.replicas);
}

function most(pool: Pool): number {
  return Number(pool.autoscale ? pool.max : pool.replicas);
}

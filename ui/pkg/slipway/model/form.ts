// The form's state, and its translation to and from the driver's options.
import { CORE_SCHEMA, FAILSAFE_SCHEMA, load, Type } from 'js-yaml';
import { channelKey } from './channels';

const MERGE_KEYS = { implicit: [new Type('tag:yaml.org,2002:merge', { kind: 'scalar', resolve: (text) => text === '<<' })] };
const AS_TEXT = FAILSAFE_SCHEMA.extend(MERGE_KEYS);
const WITH_TYPES = CORE_SCHEMA.extend(MERGE_KEYS);

export type Config = Record<string, unknown>;

export interface Pair { key: string; value: string; effect?: string }

/** Numbers are held as the text that was typed, so that a mistake can be shown beside it. */
export interface Pool {
  name: string;
  from: string;
  autoscale: boolean;
  replicas: string;
  min: string;
  max: string;
  labels: Pair[];
  taints: Pair[];
  variables: Pair[];
}

interface StoredPool {
  name?: string;
  from?: string;
  replicas?: string;
  autoscaling?: { min?: string; max?: string };
  labels?: Record<string, string>;
  taints?: Partial<Pair>[];
  variables?: Record<string, string>;
}

/** A reference to a Secret. It may hold more, which the form does not show but keeps. */
interface SecretUse { name?: string; secretRef?: { name: string } }

export type Form = ReturnType<typeof readForm>;

export function newPool(name: string, replicas = '1'): Pool {
  return { name, from: '', autoscale: false, replicas, min: '1', max: '3', labels: [], taints: [], variables: [] };
}

/** Reads a config, whoever wrote it. Throws if one of its structures cannot be read. */
export function readForm(name: string, config: Config) {
  const text = (option: string) => String(config[option] ?? '');
  const isLeft = (option: string) => !!text('channel') && !text(option);
  const list = (option: string) => [...config[option] as string[] ?? []];
  const secrets = (option: string) => [...new Set(structure<SecretUse[]>(config, option, []).map(secretName))].join(', ');
  return {
    name,
    namespace: text('namespace'),
    recordLabels: toPairs(structure(config, 'recordLabels', {})),
    channel: channelKey(text('channel'), text('channelNamespace')),
    /** The versions that are left to the channel. */
    supplied: { kubernetesVersion: isLeft('kubernetesVersion'), template: isLeft('templateVersion'), platform: isLeft('platformVersion') },
    template: text('template'),
    templateVersion: text('templateVersion'),
    kubernetesVersion: text('kubernetesVersion'),
    variables: (toMap(toPairs(structure(config, 'variables', {}))) ?? {}) as Record<string, string>,
    variablesFrom: secrets('variablesFrom'),
    controlPlaneReplicas: String(config.controlPlaneReplicas || 1),
    controlPlaneVariables: toPairs(structure(config, 'controlPlaneVariables', {})),
    nodePools: structure<StoredPool[]>(config, 'nodePools', []).map(readPool),
    platform: text('platform'),
    platformVersion: text('platformVersion'),
    bundle: text('bundle'),
    delivery: text('delivery'),
    enable: list('enable'),
    disable: list('disable'),
    values: text('values').replace(/^#\n/, '').replace(/\n#$/, '\n'),
    valuesFrom: secrets('valuesFrom'),
    overrides: text('overrides'),
    adoptedVersion: text('adoptedVersion'),
    imagePullSecrets: secrets('imagePullSecrets'),
    register: list('register'),
    allow: list('allow'),
  };
}

/** Thrown when someone else has saved another value for an option that the user has changed. */
export class Conflict extends Error {}

/** The options that mean something else once another template or platform is chosen. */
const DEPENDS_ON: Record<string, string[]> = {
  template: ['templateVersion', 'variables', 'controlPlaneVariables'],
  platform: ['platformVersion', 'bundle', 'enable', 'disable', 'values', 'valuesFrom', 'overrides', 'adoptedVersion'],
};

/**
 * Returns the options that the user has changed since the form was opened. Any other must keep its exact text, because the
 * driver applies only the options that differ.
 */
export function changedOptions(form: Form, opened: Form, before: Config): Config {
  const [was, is] = [toOptions(opened, before), toOptions(form, before)];
  // The form may have opened with a version that a rollout has set, and that the config does not have.
  const isOfAnother = (option: string) => Object.keys(DEPENDS_ON).some((name) => option === `${ name }Version` && was[name] !== is[name]);
  return Object.fromEntries(Object.entries(is).filter(([option, value]) => !same(value, was[option]) || isOfAnother(option)));
}

/** Returns the config to save: the user's changes to the config that was `before`, over the one that is stored now. */
export function mergeConfig(changed: Config, before: Config, stored: Config, driverName: string): Config {
  const related = (option: string) => [option, ...DEPENDS_ON[option] ?? [], ...Object.keys(DEPENDS_ON).filter((name) => DEPENDS_ON[name].includes(option))];
  const theirs = Object.keys(changed).flatMap(related).filter((option) => !same(stored[option], before[option]) && !same(stored[option], changed[option]));
  if (theirs.length) {
    throw new Conflict(`Someone else has changed ${ [...new Set(theirs)].join(', ') } since you opened this page. Nothing was saved. Reload the page, and make your change again.`);
  }
  // A new revision makes the operator work on the cluster at once, also if no option has changed.
  return { ...stored, ...changed, driverName, revision: new Date().toISOString() };
}

export function same(a: unknown, b: unknown): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

/** Returns a deep copy. structuredClone refuses Vue's proxies. */
export function copy<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}

export function words(text: string): string[] {
  return [...new Set(text.split(/[\s,]+/).filter(Boolean))];
}

function toOptions(form: Form, before: Config): Config {
  const secrets = (option: 'variablesFrom' | 'valuesFrom' | 'imagePullSecrets', make: (name: string) => SecretUse) => {
    const existing = structure<SecretUse[]>(before, option, []);
    return JSON.stringify(words(form[option]).flatMap((name) => {
      const uses = existing.filter((use) => secretName(use) === name);
      return uses.length ? uses : [make(name)];
    }));
  };
  return {
    namespace: form.namespace,
    recordLabels: JSON.stringify(toMap(form.recordLabels) ?? {}),
    channel: form.channel.split('/').pop(),
    channelNamespace: form.channel.split('/').slice(0, -1).join(''),
    template: form.template,
    templateVersion: form.supplied.template ? '' : form.templateVersion,
    kubernetesVersion: form.supplied.kubernetesVersion ? '' : form.kubernetesVersion.trim(),
    variables: JSON.stringify(form.variables),
    variablesFrom: secrets('variablesFrom', (name) => ({ secretRef: { name } })),
    controlPlaneReplicas: Number(form.controlPlaneReplicas),
    controlPlaneVariables: JSON.stringify(toMap(form.controlPlaneVariables) ?? {}),
    nodePools: JSON.stringify(form.nodePools.map(writePool)),
    platform: form.supplied.platform ? '' : form.platform,
    platformVersion: form.supplied.platform ? '' : form.platformVersion,
    bundle: form.bundle,
    delivery: form.delivery,
    enable: form.enable,
    disable: form.disable,
    values: protectEnds(form.values),
    valuesFrom: secrets('valuesFrom', (name) => ({ secretRef: { name } })),
    overrides: form.overrides.trim(),
    adoptedVersion: form.adoptedVersion.trim(),
    imagePullSecrets: secrets('imagePullSecrets', (name) => ({ name })),
    register: form.register,
    allow: form.allow,
  };
}

/** Values are sent as text, since JavaScript would round big numbers. Rancher trims text, so YAML comments protect both ends. */
function protectEnds(yaml: string): string {
  return yaml.trim() && yaml.replace(/^(?=\s)/, '#\n').replace(/\n[ \t]*$/, '\n#');
}

/** Every scalar stays the text that it was, so that 1.30 does not become 1.3. */
function structure<T extends object>(config: Config, option: string, empty: T): T {
  const text = config[option] ?? '';
  const value = typeof text === 'string' && (text.trim() === 'null' ? empty : load(text, { schema: AS_TEXT, filename: option }) ?? empty);
  if (typeof value !== 'object' || Array.isArray(value) !== Array.isArray(empty)) {
    throw new Error(`The option ${ option } must be a string that holds a JSON ${ Array.isArray(empty) ? 'list' : 'object' }. Correct it through Rancher's API.`);
  }
  if (Array.isArray(value) && value.length) {
    // With types, the keys 1 and 1.0 are duplicates; the option json lets js-yaml accept that.
    dropUnset(value, load(text as string, { schema: WITH_TYPES, json: true }));
  }
  return value as T;
}

/** Drops the fields that are null, which the driver takes as unset. In labels and variables, null is the text "null". */
function dropUnset(value: unknown, typed: unknown): void {
  if (!value || typeof value !== 'object') {
    return;
  }
  const fields = value as Record<string, unknown>;
  for (const [key, part] of Object.entries(typed as Record<string, unknown>)) {
    if (part === null && !Array.isArray(value)) {
      delete fields[key];
    } else if (key !== 'labels' && key !== 'variables') {
      dropUnset(fields[key], part);
    }
  }
}

function readPool(pool: StoredPool): Pool {
  return {
    ...newPool(pool.name ?? '', pool.replicas),
    ...pool.autoscaling,
    from: pool.from ?? '',
    autoscale: !!pool.autoscaling,
    labels: toPairs(pool.labels),
    taints: (pool.taints ?? []).map((taint) => ({ key: '', value: '', ...taint })),
    variables: toPairs(pool.variables),
  };
}

function writePool(pool: Pool) {
  const taints = pool.taints.filter((taint) => taint.key);
  return {
    name: pool.name,
    from: pool.from || undefined,
    ...pool.autoscale ? { autoscaling: { min: Number(pool.min), max: Number(pool.max) } } : { replicas: Number(pool.replicas) },
    labels: toMap(pool.labels),
    taints: taints.length ? taints : undefined,
    variables: toMap(pool.variables),
  };
}

function secretName(use: SecretUse) {
  return use.secretRef?.name ?? use.name;
}

function toPairs(map: Record<string, string> = {}): Pair[] {
  return Object.entries(map).map(([key, value]) => ({ key, value: value ?? '' }));
}

export function toMap(pairs: Pair[]): Record<string, string> | undefined {
  const named = pairs.filter((pair) => pair.key);
  return named.length ? Object.fromEntries(named.map(({ key, value }) => [key, value])) : undefined;
}

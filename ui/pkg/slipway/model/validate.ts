// The mistakes that can be found before saving. The driver checks everything again.
import { defaultBundle, find, stepsOf, takesVariable, usableIn, type Catalog, type Variable } from './catalog';
import { offeredTo } from './channels';
import { words, type Config, type Form, type Pair, type Pool } from './form';
import { checkValues } from './values';
import { isLower, isOutside, minorsAbove, withoutV, type Versions } from './versions';

/** Messages by the path of their field, such as nodePools.1.name. */
export type Messages = Record<string, string>;

/** What a form is checked against. */
export interface Situation {
  catalog: Catalog;
  /** The stored config, which is empty for a new cluster. */
  before: Config;
  /** The form as it was opened for an edit. */
  opened?: Form;
  running: Versions;
}

type Checks = Record<string, string | false | undefined>;

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
const SECRET_NAME = /^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$/;
const VERSION = /^v?\d+\.\d+\.\d+([-+][-+.0-9A-Za-z]+)?$/;
const LABEL_KEY = /^([a-z0-9]([-.a-z0-9]*[a-z0-9])?\/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const LABEL_VALUE = /^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/;
const MAX_MACHINES = 1_000_000;
const MAX_POOLS = 200;

/** Returns the mistakes that stop a save. In an edit, those that the form had when it was opened do not. */
export function validate(form: Form, situation: Situation): Messages {
  const old = situation.opened ? mistakes(situation.opened, situation) : {};
  return messages(Object.entries(mistakes(form, situation)).filter(([path, message]) => message !== old[path]));
}

/** Returns what the user should know, and what the form cannot be sure is a mistake. */
export function warn(form: Form, catalog: Catalog): Messages {
  const template = find(catalog.templates, form.template, form.templateVersion);
  const steps = stepsOf(find(catalog.platforms, form.platform, form.platformVersion), form.bundle).map((step) => step.name);
  const ignored = (name: string) => template && name && !takesVariable(template, name) && 'This template has no such variable, so it is ignored.';
  const inPairs = (path: string, pairs: Pair[]) => pairs.map(({ key }, i) => [`${ path }.${ i }.key`, ignored(key)] as const);
  const unknown = (names: string[]) => steps.length > 0 && names.filter((name) => !steps.includes(name)).join(', ');
  return messages([
    ...Object.keys(form.variables).map((name) => [`variables.${ name }`, ignored(name)] as const),
    ...missingVariables(form, catalog).map(({ name }) => [`variables.${ name }`, words(form.variablesFrom).length > 0 && 'This is empty, so a Secret with variables must hold it.'] as const),
    ...inPairs('controlPlaneVariables', form.controlPlaneVariables),
    ...form.nodePools.flatMap((pool, i) => [
      ...inPairs(`nodePools.${ i }.variables`, pool.variables),
      [`nodePools.${ i }.from`, pool.from && template?.workers && !template.workers.includes(pool.from) && 'This template lists no such kind of worker.'] as const,
    ]),
    ...(['enable', 'disable'] as const).map((list) => [list, unknown(form[list]) && `This bundle lists no step ${ unknown(form[list]) }.`] as const),
  ]);
}

/** Returns the required variables that the form does not set. One that only workers or the control plane use may be set there. */
export function missingVariables(form: Form, catalog: Catalog): Variable[] {
  const sets = (pairs: Pair[], name: string) => pairs.some(({ key, value }) => key === name && value.trim());
  return (find(catalog.templates, form.template, form.templateVersion)?.variables ?? []).filter(({ name, required }) => {
    const pools = form.nodePools.filter((pool) => sets(pool.variables, name)).length;
    return required && !form.variables[name]?.trim() && (pools ? pools < form.nodePools.length : !sets(form.controlPlaneVariables, name));
  });
}

function messages(checks: (readonly [string, Checks[string]])[]): Messages {
  return Object.fromEntries(checks.filter(([, message]) => message)) as Messages;
}

function mistakes(form: Form, situation: Situation): Checks {
  const checks: Checks = {
    name: checkName(form.name),
    channel: !!form.channel && !offeredTo(form, situation.catalog) && 'Choose a channel that this namespace may use.',
    kubernetesVersion: checkKubernetes(form, situation),
    controlPlaneReplicas: checkCount(form.controlPlaneReplicas, 1),
    variablesFrom: checkSecrets(form.variablesFrom),
    imagePullSecrets: checkSecrets(form.imagePullSecrets),
    ...checkPairs('recordLabels', form.recordLabels, true),
    ...checkPairs('controlPlaneVariables', form.controlPlaneVariables, false),
    ...checkTemplate(form, situation),
    ...checkPlatform(form, situation),
  };
  form.nodePools.forEach((pool, i) => Object.assign(checks, checkPool(`nodePools.${ i }`, pool, form.nodePools.slice(0, i))));
  return checks;
}

/** The driver acts only on an option that changes, so the version that a rollout has overridden cannot be chosen again. */
function checkOverridden(option: 'templateVersion' | 'platformVersion', form: Form, { before, opened }: Situation) {
  const name = option === 'templateVersion' ? 'template' : 'platform';
  return !form.supplied[name] && form[name] === before[name] && form[option] === before[option] && opened && opened[option] !== form[option] &&
    "A rollout or a rollback has moved the cluster from this version. An administrator can undo that with Slipway's command line.";
}

function checkKubernetes(form: Form, { catalog, running }: Situation) {
  const [version, platform] = [form.kubernetesVersion.trim(), find(catalog.platforms, form.platform, form.platformVersion)];
  if (!VERSION.test(version)) {
    return 'Give a full version, such as v1.34.3.';
  }
  if (isLower(version, running.kubernetesVersion)) {
    return `The cluster runs ${ running.kubernetesVersion }, and Kubernetes cannot be downgraded.`;
  }
  if (minorsAbove(version, running.kubernetesVersion) > 1) {
    return `The cluster runs ${ running.kubernetesVersion }. Go up one minor version at a time.`;
  }
  return isOutside(version, platform?.kubernetes) && `${ form.platform } ${ form.platformVersion } runs on Kubernetes ${ platform?.kubernetes }, and not on v${ withoutV(version) }.`;
}

function checkTemplate(form: Form, situation: Situation): Checks {
  if (!find(usableIn(situation.catalog.templates, form.namespace), form.template, form.templateVersion)) {
    return { template: 'Choose a template that this namespace may use.' };
  }
  // The form cannot see into Secrets, which may hold any variable.
  const missing = words(form.variablesFrom).length ? [] : missingVariables(form, situation.catalog);
  const secret = missing.filter((v) => v.secret).map((v) => v.name);
  return {
    templateVersion: checkOverridden('templateVersion', form, situation),
    ...Object.fromEntries(missing.filter((v) => !v.secret).map((v) => [`variables.${ v.name }`, 'The template needs a value, here or on every pool.'])),
    ...secret.length ? { variablesFrom: `Name a Secret that holds ${ secret.join(', ') }.` } : {},
  };
}

function checkPlatform(form: Form, situation: Situation): Checks {
  const running = situation.running.platform;
  if (!form.platform) {
    return { platform: running && !form.allow.includes('EmptyBundle') && `This removes every step of ${ running.name } from the cluster. To do that, allow EmptyBundle below.` };
  }
  const platform = find(usableIn(situation.catalog.platforms, form.namespace), form.platform, form.platformVersion);
  const both = form.enable.filter((step) => form.disable.includes(step));
  // A platform that an earlier Slipway published may have a default bundle that it does not list.
  const mayOmit = defaultBundle(platform) || situation.before.platform === form.platform;
  return {
    platform: running && running.name !== form.platform ? `The cluster runs ${ running.name }, and cannot move to another platform.` : !platform && 'Choose a platform that this namespace may use.',
    platformVersion: checkOverridden('platformVersion', form, situation) || (running?.name === form.platform && checkMove(form, running.version, platform?.upgradeFrom)),
    bundle: platform && (form.bundle ? !platform.bundles.includes(form.bundle) : !mayOmit) && "Choose one of this version's bundles.",
    values: checkValues(form.values),
    overrides: checkValues(form.overrides),
    valuesFrom: checkSecrets(form.valuesFrom),
    disable: both.length > 0 && `${ both.join(', ') } is turned on too. Keep one.`,
  };
}

function checkMove(form: Form, running: string, upgradeFrom?: string) {
  if (isLower(form.platformVersion, running)) {
    return !form.allow.includes('Downgrade') && `The cluster runs ${ running }. To go back, allow Downgrade below.`;
  }
  return isLower(running, form.platformVersion) && isOutside(running, upgradeFrom) && `This version upgrades from ${ upgradeFrom }, and the cluster runs ${ running }.`;
}

function checkPool(path: string, pool: Pool, earlier: Pool[]): Checks {
  const size = pool.autoscale ? {
    [`${ path }.min`]: checkCount(pool.min, 0),
    [`${ path }.max`]: checkCount(pool.max, Math.max(1, Number(pool.min) || 0)),
  } : { [`${ path }.replicas`]: checkCount(pool.replicas, 0) };
  return {
    [`${ path }.name`]: checkName(pool.name) || (earlier.some((other) => other.name === pool.name) && 'Another pool has this name.') ||
      (earlier.length >= MAX_POOLS && `A cluster can have ${ MAX_POOLS } pools.`),
    ...size,
    ...checkPairs(`${ path }.labels`, pool.labels, true),
    ...checkPairs(`${ path }.taints`, pool.taints, true),
    ...checkPairs(`${ path }.variables`, pool.variables, false),
  };
}

function checkPairs(path: string, pairs: Pair[], areLabels: boolean): Checks {
  const checks: Checks = {};
  pairs.forEach(({ key, value, effect }, i) => {
    if (!key) {
      checks[`${ path }.${ i }.key`] = !!value && 'Give this value a key.';
    } else if (pairs.slice(0, i).some((other) => other.key === key && other.effect === effect)) {
      checks[`${ path }.${ i }.key`] = 'Another row has this key.';
    } else if (areLabels) {
      const advice = 'Use up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end.';
      checks[`${ path }.${ i }.key`] = !LABEL_KEY.test(key) && advice;
      checks[`${ path }.${ i }.value`] = !LABEL_VALUE.test(value) && advice;
    }
  });
  return checks;
}

function checkName(name: string) {
  return !DNS_LABEL.test(name) && 'Use up to 63 lowercase letters, digits and hyphens, with no hyphen at either end.';
}

function checkCount(text: string, least: number) {
  return !(/^\d+$/.test(text) && Number(text) >= least && Number(text) <= MAX_MACHINES) && `Give a whole number from ${ least } to 1,000,000.`;
}

function checkSecrets(text: string) {
  // The text is not repeated, because the likely mistake is to type the secret itself.
  return words(text).some((name) => !SECRET_NAME.test(name)) && 'Give the names of Secrets, not their contents.';
}

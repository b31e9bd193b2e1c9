// The mistakes that can be found before saving. The driver checks everything again.
import { load, type YAMLException } from 'js-yaml';
import { find, usableIn, type Catalog } from './catalog';
import { words, type Config, type Form, type Pair, type Pool } from './form';

/** Messages by the path of their field, such as nodePools.1.name. */
export type Errors = Record<string, string>;

type Checks = Record<string, string | false | undefined>;

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
const SECRET_NAME = /^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$/;
const VERSION = /^v?\d+\.\d+\.\d+([-+][-+.0-9A-Za-z]+)?$/;
const LABEL_KEY = /^([a-z0-9]([-.a-z0-9]*[a-z0-9])?\/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const LABEL_VALUE = /^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/;
const MAX_MACHINES = 2 ** 31 - 1;

export function validate(form: Form, catalog: Catalog, before: Config): Errors {
  const checks: Checks = {
    name: checkName(form.name),
    kubernetesVersion: !VERSION.test(form.kubernetesVersion.trim()) && 'Give a full version, such as v1.34.3.',
    controlPlaneReplicas: checkCount(form.controlPlaneReplicas, 1),
    variablesFrom: checkSecrets(form.variablesFrom),
    imagePullSecrets: checkSecrets(form.imagePullSecrets),
    ...checkPairs('recordLabels', form.recordLabels, true),
    ...checkPairs('controlPlaneVariables', form.controlPlaneVariables, false),
    ...checkTemplate(form, catalog),
    ...form.platform ? checkPlatform(form, catalog, before) : {},
  };
  form.nodePools.forEach((pool, i) => Object.assign(checks, checkPool(`nodePools.${ i }`, pool, form.nodePools.slice(0, i))));
  return Object.fromEntries(Object.entries(checks).filter(([, message]) => message)) as Errors;
}

function checkTemplate(form: Form, catalog: Catalog): Checks {
  const template = find(usableIn(catalog.templates, form.namespace), form.template, form.templateVersion);
  if (!template) {
    return { template: 'Choose a template that this namespace may use.' };
  }
  // The form cannot see into Secrets, which may hold any variable.
  const mayBeSecret = words(form.variablesFrom).length > 0;
  const given = new Set([...form.controlPlaneVariables, ...form.nodePools.flatMap((pool) => pool.variables)].map((pair) => pair.key));
  const missing = (template.variables ?? []).filter((v) => v.required && !mayBeSecret && !form.variables[v.name] && !given.has(v.name));
  const secret = missing.filter((v) => v.secret).map((v) => v.name);
  return {
    ...Object.fromEntries(missing.filter((v) => !v.secret).map((v) => [`variables.${ v.name }`, 'The template needs a value.'])),
    ...secret.length ? { variablesFrom: `Name a Secret that holds ${ secret.join(', ') }.` } : {},
  };
}

function checkPlatform(form: Form, catalog: Catalog, before: Config): Checks {
  const platform = find(usableIn(catalog.platforms, form.namespace), form.platform, form.platformVersion);
  const bundles = platform?.bundles ?? [];
  // A cluster that was made through the API may rely on a default bundle, which the form cannot see.
  const hasDefault = bundles.length === 1 || before.platform === form.platform;
  return {
    platform: !platform && 'Choose a platform that this namespace may use.',
    bundle: platform && (form.bundle ? !bundles.includes(form.bundle) : !hasDefault) && "Choose one of this version's bundles.",
    values: checkValues(form.values),
    valuesFrom: checkSecrets(form.valuesFrom),
  };
}

function checkPool(path: string, pool: Pool, earlier: Pool[]): Checks {
  const size = pool.autoscale ? {
    [`${ path }.min`]: checkCount(pool.min, 0),
    [`${ path }.max`]: checkCount(pool.max, Math.max(1, Number(pool.min) || 0)),
  } : { [`${ path }.replicas`]: checkCount(pool.replicas, 0) };
  return {
    [`${ path }.name`]: checkName(pool.name) || (earlier.some((other) => other.name === pool.name) && 'Another pool has this name.'),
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
  return !(/^\d+$/.test(text) && Number(text) >= least && Number(text) <= MAX_MACHINES) && `Give a whole number, ${ least } or more.`;
}

function checkSecrets(text: string) {
  // The text is not repeated, because the likely mistake is to type the secret itself.
  return words(text).some((name) => !SECRET_NAME.test(name)) && 'Give the names of Secrets, not their contents.';
}

function checkValues(text: string) {
  try {
    const values = load(text) ?? {};
    return (typeof values !== 'object' || Array.isArray(values)) && 'Write the values as "key: value" lines.';
  } catch (error) {
    const { mark, reason } = error as YAMLException;
    return mark ? `Line ${ mark.line + 1 }: ${ reason }.` : `Not valid YAML: ${ reason }.`;
  }
}

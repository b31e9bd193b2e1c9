// What happens to the rest of the form when another template or platform is chosen. What no longer applies is cleared, and
// comes back if the earlier one is chosen again.
import { defaultBundle, find, takesVariable, versionsOf, type Platform, type Template } from './catalog';
import { readForm, type Form, type Pair } from './form';

const PLATFORM_FIELDS = ['platformVersion', 'bundle', 'delivery', 'enable', 'disable', 'values', 'valuesFrom', 'overrides', 'adoptedVersion'] as const;

function platformFields(form: Form) {
  return Object.fromEntries(PLATFORM_FIELDS.map((field) => [field, form[field]]));
}

export function platformChooser(form: Form) {
  const earlier = new Map<string, object>();
  return (name: string, usable: Platform[]) => {
    earlier.set(form.platform, platformFields(form));
    const platformVersion = versionsOf(usable, name)[0] ?? '';
    const bundle = defaultBundle(find(usable, name, platformVersion));
    Object.assign(form, { platform: name }, earlier.get(name) ?? { ...platformFields(readForm('', {})), platformVersion, bundle });
  };
}

export function templateChooser(form: Form) {
  const earlier = new Map<string, () => void>();
  return (name: string, usable: Template[]) => {
    earlier.set(form.template, snapshot(form));
    form.template = name;
    form.templateVersion = versionsOf(usable, name)[0] ?? '';
    keepWhatApplies(form, find(usable, name, form.templateVersion));
    earlier.get(name)?.();
  };
}

/** Returns a function that puts the template's settings back as they are now. */
function snapshot(form: Form) {
  const { templateVersion, variables, controlPlaneVariables } = form;
  const pools = form.nodePools.map((pool) => ({ pool, from: pool.from, variables: pool.variables }));
  return () => {
    Object.assign(form, { templateVersion, variables, controlPlaneVariables });
    pools.forEach(({ pool, ...settings }) => Object.assign(pool, settings));
  };
}

/** It replaces each list and map with a copy, so that a snapshot keeps the old one. */
function keepWhatApplies(form: Form, template?: Template) {
  const applicable = (pairs: Pair[]) => pairs.filter((pair) => takesVariable(template, pair.key)).map((pair) => ({ ...pair }));
  form.variables = Object.fromEntries(Object.entries(form.variables).filter(([name]) => takesVariable(template, name)));
  form.controlPlaneVariables = applicable(form.controlPlaneVariables);
  for (const pool of form.nodePools) {
    pool.variables = applicable(pool.variables);
    pool.from = template?.workers?.includes(pool.from) ? pool.from : '';
  }
}

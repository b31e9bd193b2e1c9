// The channels that a cluster may follow, and what each supplies to the form.
import type { Catalog, Channel } from './catalog';
import type { Form } from './form';
import type { Versions } from './versions';

const SYSTEM_NAMESPACE = 'slipway-system';

/** A channel is known in the form by its name, after "slipway-system/" if it is in that namespace. */
export function channelKey(name: string, namespace: string): string {
  return name && namespace ? `${ namespace }/${ name }` : name;
}

function keyOf(channel: Channel): string {
  return channelKey(channel.name, channel.namespace === SYSTEM_NAMESPACE ? SYSTEM_NAMESPACE : '');
}

function usable(form: Form, catalog: Catalog): Channel[] {
  return catalog.channels.filter(({ namespace, current }) => current && [form.namespace, SYSTEM_NAMESPACE].includes(namespace));
}

export function channelChoices(form: Form, catalog: Catalog): string[] {
  return usable(form, catalog).map(keyOf).sort();
}

/** Returns the current revision of the form's channel. */
export function offeredTo(form: Form, catalog: Catalog): Versions | undefined {
  return usable(form, catalog).find((channel) => keyOf(channel) === form.channel)?.current;
}

/** Says which of the form's versions its channel supplies. The form shows those, and does not save them. */
export function suppliedBy(offered: Versions | undefined, template: string): Form['supplied'] {
  return { kubernetesVersion: !!offered?.kubernetesVersion, template: !!template && offered?.template?.name === template, platform: !!offered?.platform };
}

/** Fills in the versions that the form leaves to its channel. */
export function showSupplied(form: Form, { kubernetesVersion, template, platform }: Versions): void {
  if (form.supplied.kubernetesVersion) {
    form.kubernetesVersion = kubernetesVersion ?? '';
  }
  if (form.supplied.template) {
    form.templateVersion = template?.name === form.template ? template.version : '';
  }
  if (form.supplied.platform) {
    Object.assign(form, { platform: platform?.name ?? '', platformVersion: platform?.version ?? '' });
  }
}

export function describeVersions({ kubernetesVersion, template, platform }: Versions): string {
  return [
    platform && `platform ${ platform.name } ${ platform.version }`,
    kubernetesVersion && `Kubernetes ${ kubernetesVersion }`,
    template && `template ${ template.name } ${ template.version }`,
  ].filter(Boolean).join(', ');
}

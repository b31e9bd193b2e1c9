<script setup lang="ts">
import { computed } from 'vue';
import Banner from '@components/Banner/Banner.vue';
import { find, MACHINE_REVISION, namesOf, usableIn, versionsOf, type Variable } from '../model/catalog';
import { templateChooser } from '../model/choices';
import { useEditing } from '../model/context';
import { missingVariables } from '../model/validate';
import FormField from './FormField.vue';

const { form, opened, running, catalog } = useEditing();
const choose = templateChooser(form);
const templates = computed(() => usableIn(catalog.templates, form.namespace));
const template = computed(() => find(templates.value, form.template, form.templateVersion));

/** The template's variables that are not secret, and then every other that is set or was, so that none is out of sight. */
const variables = computed(() => {
  const own = template.value?.variables ?? [];
  const others = Object.keys({ ...form.template === opened?.template ? opened.variables : {}, ...form.variables, ...opened ? { [MACHINE_REVISION]: '' } : {} });
  return [...own.filter((v) => !v.secret), ...others.filter((name) => !own.some((v) => v.name === name && !v.secret)).map((name): Variable => {
    const isSecret = own.some((v) => v.name === name);
    return { name, description: name === MACHINE_REVISION ? 'A new value replaces every machine.' : isSecret ? 'This is secret. Move it to a Secret.' : undefined };
  })];
});

const secretsHint = computed(() => {
  const needed = missingVariables(form, catalog).map((v) => v.name);
  const optional = (template.value?.variables ?? []).filter((v) => v.secret && !needed.includes(v.name)).map((v) => v.name);
  return [
    'Names of shared Secrets in the namespace whose keys are variables.',
    needed.length ? `They must hold ${ needed.join(', ') }.` : '',
    optional.length ? `They may hold ${ optional.join(', ') }.` : '',
  ].join(' ').trim();
});

/** An empty field means the template's default, and not an empty string. */
function setVariable(name: string, value: unknown) {
  if (String(value ?? '').trim()) {
    form.variables[name] = String(value);
  } else {
    delete form.variables[name];
  }
}
</script>

<template>
  <section>
    <h3>Template</h3>
    <Banner v-if="!templates.length && !opened" color="warning" role="status">
      {{ catalog.templates.length ? `No template is offered to the namespace ${ form.namespace }. Choose another, or ask` : 'No template is published. Ask' }} an administrator to publish one with "slipway template add".
    </Banner>
    <div class="slipway-grid">
      <FormField
        :model-value="form.template"
        path="template"
        label="Template"
        :options="namesOf(templates)"
        :hint="template?.description"
        required
        @update:model-value="choose(String($event), templates)"
      />
      <FormField
        v-model="form.templateVersion"
        path="templateVersion"
        label="Template version"
        :options="versionsOf(templates, form.template)"
        :hint="running.template && `The cluster runs ${ running.template.version }.`"
        :disabled="form.supplied.template"
        required
      />
      <FormField
        v-model="form.kubernetesVersion"
        path="kubernetesVersion"
        label="Kubernetes version"
        placeholder="v1.34.3"
        :hint="running.kubernetesVersion && `The cluster runs ${ running.kubernetesVersion }.`"
        :disabled="form.supplied.kubernetesVersion"
        required
      />
      <FormField
        v-for="variable in variables"
        :key="variable.name"
        :model-value="form.variables[variable.name] ?? ''"
        :path="`variables.${variable.name}`"
        :label="variable.name"
        :hint="variable.description"
        :placeholder="variable.default"
        :required="variable.required"
        type="multiline"
        @update:model-value="setVariable(variable.name, $event)"
      />
      <FormField v-model="form.variablesFrom" path="variablesFrom" label="Secrets with variables" :hint="secretsHint" />
    </div>
  </section>
</template>

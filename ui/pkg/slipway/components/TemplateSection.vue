<script setup lang="ts">
import { computed, watch } from 'vue';
import { find, namesOf, usableIn, versionsOf } from '../model/catalog';
import { useEditing } from '../model/context';
import FormField from './FormField.vue';

const { form, catalog } = useEditing();
const templates = computed(() => usableIn(catalog.templates, form.namespace));
const template = computed(() => find(templates.value, form.template, form.templateVersion));
const variables = computed(() => template.value?.variables ?? []);
const secretNames = computed(() => variables.value.filter((v) => v.secret).map((v) => v.name));
const secretsHint = computed(() => `Names of shared Secrets in the namespace whose keys are variables${ secretNames.value.length ? `: ${ secretNames.value.join(', ') }` : '' }.`);

watch(() => form.template, (name) => {
  form.templateVersion = versionsOf(templates.value, name)[0] ?? '';
});

// Drop the variables that the chosen template lacks, because the form has no field in which to correct them.
watch(template, (chosen) => {
  if (chosen) {
    form.variables = Object.fromEntries(Object.entries(form.variables).filter(([name]) => variables.value.some((v) => v.name === name)));
  }
});

/** An empty field means the template's default, and not an empty string. */
function setVariable(name: string, value: unknown) {
  if (value) {
    form.variables[name] = String(value);
  } else {
    delete form.variables[name];
  }
}
</script>

<template>
  <section>
    <h3>Template</h3>
    <div class="slipway-grid">
      <FormField v-model="form.template" path="template" label="Template" :options="namesOf(templates)" :hint="template?.description" required />
      <FormField v-model="form.templateVersion" path="templateVersion" label="Template version" :options="versionsOf(templates, form.template)" required />
      <FormField v-model="form.kubernetesVersion" path="kubernetesVersion" label="Kubernetes version" placeholder="v1.34.3" required />
      <FormField
        v-for="variable in variables.filter((v) => !v.secret)"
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

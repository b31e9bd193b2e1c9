<script setup lang="ts">
import { computed } from 'vue';
import { defaultBundle, find, namesOf, stepsOf, usableIn, versionsOf } from '../model/catalog';
import { platformChooser } from '../model/choices';
import { useEditing } from '../model/context';
import FormField from './FormField.vue';

const { form, opened, running, catalog } = useEditing();
const choose = platformChooser(form);
const platforms = computed(() => usableIn(catalog.platforms, form.namespace));
const platform = computed(() => find(platforms.value, form.platform, form.platformVersion));
const wasChosen = computed(() => opened?.platform === form.platform);

// A list has a choice for none, because one that can be cleared is cleared by a single Backspace.
const orNone = (label: string, names: string[]) => [{ label, value: '' }, ...names.map((name) => ({ label: name, value: name }))];

// The platform's own name stays a choice after its versions are deleted, so that the user can come back to it.
const names = computed(() => [...new Set([...namesOf(platforms.value), opened?.platform ?? ''])].filter(Boolean));

const steps = (optional: boolean) => stepsOf(platform.value, form.bundle).filter((step) => !!step.optional === optional).map((step) => step.name);

const versionHint = computed(() => [
  running.platform?.name === form.platform && `The cluster runs ${ running.platform.version }.`,
  platform.value?.kubernetes && `Runs on Kubernetes ${ platform.value.kubernetes }.`,
].filter(Boolean).join(' '));
</script>

<template>
  <section>
    <h3>Platform</h3>
    <div class="slipway-grid">
      <FormField
        :model-value="form.platform"
        path="platform"
        label="Platform"
        :options="orNone('None', names)"
        :hint="platform?.description"
        :disabled="form.supplied.platform"
        @update:model-value="choose(String($event), platforms)"
      />
      <template v-if="form.platform">
        <FormField
          v-model="form.platformVersion"
          path="platformVersion"
          label="Platform version"
          :options="versionsOf(platforms, form.platform)"
          :hint="versionHint"
          :disabled="form.supplied.platform"
          required
        />
        <FormField v-model="form.bundle" path="bundle" label="Bundle" :options="platform?.bundles ?? []" :placeholder="defaultBundle(platform)" :required="!defaultBundle(platform) && !wasChosen" />
      </template>
    </div>
    <template v-if="form.platform">
      <FormField v-model="form.values" path="values" label="Values (YAML)" type="multiline" class="yaml" spellcheck="false" lines />
      <div class="slipway-grid mt-10">
        <FormField v-model="form.valuesFrom" path="valuesFrom" label="Secrets with values" hint="Passwords belong here, in a shared Secret's key values.yaml." />
        <FormField v-model="form.enable" path="enable" label="Optional steps to turn on" :options="steps(true)" multiple searchable taggable />
        <FormField v-model="form.disable" path="disable" label="Steps to turn off" :options="steps(false)" multiple searchable taggable />
        <FormField
          v-model="form.delivery"
          path="delivery"
          label="Delivery"
          :options="orNone(wasChosen ? 'What the cluster has' : 'The default of the platform', ['Direct', 'Flux'])"
          hint="Who installs the releases. A change switches the cluster in place."
        />
        <FormField v-if="wasChosen && opened?.adoptedVersion" v-model="form.adoptedVersion" path="adoptedVersion" label="Adopted version" hint="What the cluster ran when it was taken over." />
      </div>
      <FormField v-if="wasChosen && opened?.overrides" v-model="form.overrides" path="overrides" label="Overrides of releases (YAML)" type="multiline" class="yaml" lines />
    </template>
  </section>
</template>

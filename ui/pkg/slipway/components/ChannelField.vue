<script setup lang="ts">
import { computed, watch } from 'vue';
import { defaultBundle, find, usableIn } from '../model/catalog';
import { channelChoices, describeVersions, offeredTo, showSupplied, suppliedBy } from '../model/channels';
import { platformChooser, templateChooser } from '../model/choices';
import { useEditing } from '../model/context';
import FormField from './FormField.vue';

const { form, opened, running, catalog } = useEditing();
const [choosePlatform, chooseTemplate] = [platformChooser(form), templateChooser(form)];
const offered = computed(() => offeredTo(form, catalog));
const names = computed(() => [...new Set([...channelChoices(form, catalog), opened?.channel ?? '', form.channel])].filter(Boolean));
const options = computed(() => [...names.value.map((name) => ({ label: name, value: name })), { label: 'None: choose the versions below', value: '' }]);
const hint = computed(() => offered.value ? `It has ${ describeVersions(offered.value) }.` : 'A channel keeps the cluster on the versions of its fleet.');

/** A cluster that exists keeps its versions, until the channel's rollout moves it. */
const versions = computed(() => ({ ...offered.value, ...running }));

function choose(channel: string) {
  form.channel = channel;
  const { platform, template } = versions.value;
  if (template && !form.template) {
    chooseTemplate(template.name, usableIn(catalog.templates, form.namespace));
  }
  if (platform && offered.value?.platform && form.platform !== platform.name) {
    choosePlatform(platform.name, usableIn(catalog.platforms, form.namespace));
    form.bundle = defaultBundle(find(catalog.platforms, platform.name, platform.version));
  }
  supply();
}

function supply() {
  form.supplied = opened && opened.channel === form.channel ? { ...opened.supplied } : suppliedBy(offered.value, form.template);
  showSupplied(form, versions.value);
}

watch(() => [form.template, form.namespace], supply);
</script>

<template>
  <FormField v-if="names.length" :model-value="form.channel" path="channel" label="Channel" :options="options" :hint="hint" @update:model-value="choose(String($event))" />
</template>

<script setup lang="ts">
import { computed } from 'vue';
import Checkbox from '@components/Form/Checkbox/Checkbox.vue';
import { find } from '../model/catalog';
import { once, useEditing } from '../model/context';
import FormField from './FormField.vue';
import PairList from './PairList.vue';

const props = defineProps<{ index: number }>();
const { form, catalog, mode } = useEditing();

// The parent gives each pool a row of its own, so a row's pool never changes, though its index may.
const pool = form.nodePools[props.index];
const hasDetails = !!pool.from || pool.labels.length + pool.taints.length + pool.variables.length > 0;
const path = (field: string) => `nodePools.${ props.index }.${ field }`;
const remove = once(() => form.nodePools.splice(props.index, 1));

// A ClusterClass in the admin cluster may have more kinds of worker than the template lists, so another name can be typed.
const workers = computed(() => find(catalog.templates, form.template, form.templateVersion)?.workers ?? []);
const kinds = computed(() => [{ label: 'Default', value: '' }, ...workers.value.map((name) => ({ label: name, value: name }))]);
</script>

<template>
  <div class="pool" :data-pool="index">
    <div class="slipway-row">
      <FormField v-model="pool.name" :path="path('name')" label="Pool name" required />
      <template v-if="pool.autoscale">
        <FormField v-model="pool.min" :path="path('min')" label="Fewest machines" inputmode="numeric" />
        <FormField v-model="pool.max" :path="path('max')" label="Most machines" inputmode="numeric" />
      </template>
      <FormField v-else v-model="pool.replicas" :path="path('replicas')" label="Machines" inputmode="numeric" />
      <Checkbox v-model:value="pool.autoscale" class="autoscale" label="Autoscale" :mode="mode" />
      <button v-if="mode !== 'view'" type="button" class="btn role-link" @click="remove">Remove pool</button>
    </div>
    <details :open="hasDetails">
      <summary>Labels, taints and variables</summary>
      <PairList v-model="pool.labels" :path="path('labels')" noun="node label" />
      <PairList v-model="pool.taints" :path="path('taints')" noun="taint" :effects="['NoSchedule', 'PreferNoSchedule', 'NoExecute']" />
      <PairList v-model="pool.variables" :path="path('variables')" noun="pool variable" />
      <div class="slipway-grid">
        <FormField v-model="pool.from" :path="path('from')" label="Kind of worker" hint="The default is the one with the pool's name, or else the first." :options="kinds" searchable taggable />
      </div>
    </details>
  </div>
</template>

<style scoped>
.pool { margin-bottom: 12px; padding: 12px 12px 0; border: 1px solid var(--border); border-radius: var(--border-radius); }
.autoscale { margin-top: 20px; }
</style>

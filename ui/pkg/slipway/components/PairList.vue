<script setup lang="ts">
// Rancher's KeyValue reports a change half a second late, which a quick save would lose.
import { once, useEditing } from '../model/context';
import type { Pair } from '../model/form';
import FormField from './FormField.vue';

const props = defineProps<{ path: string; noun: string; effects?: string[] }>();
const pairs = defineModel<Pair[]>({ required: true });
const { mode } = useEditing();

function add() {
  pairs.value = [...pairs.value, { key: '', value: '', effect: props.effects?.[0] }];
}

function remove(pair: Pair, event: MouseEvent) {
  once(() => pairs.value = pairs.value.filter((other) => other !== pair))(event);
}
</script>

<template>
  <div :data-list="path">
    <div v-for="(pair, i) in pairs" :key="i" class="slipway-row">
      <FormField v-model="pair.key" :path="`${path}.${i}.key`" :label="`Key of ${noun}`" />
      <FormField v-model="pair.value" :path="`${path}.${i}.value`" label="Value" type="multiline" />
      <FormField v-if="effects" v-model="pair.effect" :path="`${path}.${i}.effect`" label="Effect" :options="effects" />
      <button v-if="mode !== 'view'" type="button" class="btn role-link" @click="remove(pair, $event)">Remove</button>
    </div>
    <button v-if="mode !== 'view'" type="button" class="btn btn-sm role-tertiary mb-10" @click="add">Add {{ noun }}</button>
  </div>
</template>

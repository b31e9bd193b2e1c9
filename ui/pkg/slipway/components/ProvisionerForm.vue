<script setup lang="ts">
// What Rancher's own create and edit pages show for a Slipway cluster.
import { idOf, type ListedCluster } from '../model/rancher';
import FormLoader from './FormLoader.vue';

defineOptions({ inheritAttrs: false });
defineProps<{ mode: string; value: Partial<ListedCluster> }>();
</script>

<template>
  <FormLoader :mode="mode" :cluster-id="mode === 'create' ? undefined : idOf(value)" />
</template>

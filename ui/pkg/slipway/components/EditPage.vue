<script setup lang="ts">
import FormLoader from './FormLoader.vue';

defineProps<{ id: string }>();
</script>

<template>
  <div>
    <h1>Cluster: Edit with Slipway</h1>
    <FormLoader :key="id" mode="edit" :cluster-id="id" />
  </div>
</template>

<script setup lang="ts">
// The records whose clusters Rancher no longer has, each with the way to finish removing it.
import { computed } from 'vue';
import Banner from '@components/Banner/Banner.vue';
import { conditionOf, isLeft, LIST_ROUTE } from '../model/rancher';
import { useRecords } from '../model/records';

const { records, failure } = useRecords();
const left = computed(() => (records.value ?? []).filter(isLeft).map((record) => {
  const { name, namespace, deletionTimestamp } = record.metadata;
  return {
    name: `${ namespace }/${ name }`,
    machines: record.status?.machines?.total ?? 0,
    waitsFor: deletionTimestamp && (conditionOf(record, 'Ready')?.message || 'Slipway\'s operator'),
    remove: `slipway delete ${ name } -n ${ namespace }`,
    keep: `kubectl -n ${ namespace } annotate workloadcluster ${ name } slipway.dev/rancher-cluster-`,
  };
}));
</script>

<template>
  <div class="slipway-left">
    <h1>Clusters that are gone from Rancher</h1>
    <Banner v-if="failure" color="error" role="alert">{{ failure }}</Banner>
    <p v-else-if="!records" role="status"><i class="icon icon-spinner icon-spin" /> Loading</p>
    <p v-else-if="!left.length" role="status">Nothing is left: each cluster that Slipway made for Rancher is in Rancher.</p>
    <p v-else class="text-muted">Their machines may still run, and cost money. An administrator runs these commands against Rancher's local cluster.</p>
    <section v-for="record in left" :key="record.name">
      <h3>{{ record.name }}</h3>
      <template v-if="record.waitsFor">
        <p>It is being removed, and waits for: {{ record.waitsFor }}</p>
        <p>To follow that, and to see which consent would let it go on:</p>
        <pre>{{ record.remove }}</pre>
      </template>
      <template v-else>
        <p>It still runs, with {{ record.machines }} {{ record.machines === 1 ? 'machine' : 'machines' }}. To destroy it:</p>
        <pre>{{ record.remove }}</pre>
        <p>To keep it, outside Rancher:</p>
        <pre>{{ record.keep }}</pre>
      </template>
    </section>
    <p class="mt-20"><router-link :to="LIST_ROUTE">Back to the clusters</router-link></p>
  </div>
</template>

<style scoped>
section { margin-top: 24px; }
section p { margin: 8px 0; white-space: pre-line; overflow-wrap: anywhere; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; }
</style>

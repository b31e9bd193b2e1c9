<script setup lang="ts">
import { onMounted, ref, shallowRef } from 'vue';
import Banner from '@components/Banner/Banner.vue';
import type { Catalog } from '../model/catalog';
import { useDashboard } from '../model/context';
import { newPool, readForm, type Form } from '../model/form';
import { loadCatalog, loadCluster, messageOf, type Cluster } from '../model/rancher';
import ClusterForm from './ClusterForm.vue';

const props = defineProps<{ mode: string; clusterId?: string }>();
const { store } = useDashboard();
const loaded = shallowRef<{ catalog: Catalog; cluster: Cluster; initial: Form }>();
const failure = ref('');

onMounted(async() => {
  try {
    const [catalog, cluster] = await Promise.all([loadCatalog(store), loadCluster(store, props.clusterId)]);
    const initial = readForm(cluster.name, cluster.slipwayEngineConfig ?? {});
    if (!props.clusterId) {
      initial.namespace = catalog.namespaces[0] ?? '';
      initial.nodePools.push(newPool('general', '2'));
    }
    loaded.value = { catalog, cluster, initial };
  } catch (error) {
    failure.value = messageOf(error);
  }
});
</script>

<template>
  <Banner v-if="failure" color="error" role="alert">{{ failure }}</Banner>
  <ClusterForm v-else-if="loaded" v-bind="loaded" :mode="mode" />
  <p v-else role="status"><i class="icon icon-spinner icon-spin" /> Loading templates and platforms</p>
</template>

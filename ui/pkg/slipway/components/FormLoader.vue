<script setup lang="ts">
import { onMounted, ref, shallowRef } from 'vue';
import Banner from '@components/Banner/Banner.vue';
import { offeredTo, showSupplied } from '../model/channels';
import { useDashboard } from '../model/context';
import { copy, newPool, readForm, type Form } from '../model/form';
import { loadCatalog, loadCluster, loadRecords, messageOf, recordOf } from '../model/rancher';
import type { Situation } from '../model/validate';
import { showAssigned } from '../model/versions';
import ClusterForm from './ClusterForm.vue';

const props = defineProps<{ mode: string; clusterId?: string }>();
const { store } = useDashboard();
const loaded = shallowRef<{ situation: Situation; initial: Form }>();
const failure = ref('');

onMounted(async() => {
  try {
    const id = props.clusterId;
    const [catalog, cluster, records] = await Promise.all([loadCatalog(store), loadCluster(store, id), id ? loadRecords(store) : []]);
    const [before, record] = [{ ...cluster.slipwayEngineConfig }, recordOf(records, id ?? '')];
    const initial = readForm(cluster.name, before);
    initial.namespace ||= record?.metadata.namespace ?? catalog.namespaces[0] ?? '';
    showAssigned(initial, record?.spec?.assigned);
    showSupplied(initial, { ...offeredTo(initial, catalog), ...record?.spec?.assigned?.to });
    initial.supplied.platform &&= !!initial.platform;
    if (!id) {
      initial.nodePools.push(newPool('general', '2'));
    }
    loaded.value = { initial, situation: { catalog, before, opened: id ? copy(initial) : undefined, running: record?.status?.running ?? {} } };
  } catch (error) {
    failure.value = messageOf(error);
  }
});
</script>

<template>
  <Banner v-if="failure" color="error" role="alert">{{ failure }}</Banner>
  <ClusterForm v-else-if="loaded" v-bind="loaded" :mode="mode" :cluster-id="clusterId" />
  <p v-else role="status"><i class="icon icon-spinner icon-spin" /> Loading templates and platforms</p>
</template>

<script setup lang="ts">
import { computed, onMounted, ref } from 'vue';
import BadgeState from '@components/BadgeState/BadgeState.vue';
import Banner from '@components/Banner/Banner.vue';
import { useDashboard } from '../model/context';
import { editRoute, loadRecords, messageOf, recordOf, type ListedCluster, type WorkloadCluster } from '../model/rancher';

const COLORS: Record<string, string> = { Running: 'bg-info', Failed: 'bg-error', Blocked: 'bg-warning', Held: 'bg-warning' };

const props = defineProps<{ resource: ListedCluster }>();
const { store, router } = useDashboard();
const records = ref<WorkloadCluster[]>();
const failure = ref('');

const record = computed(() => recordOf(records.value ?? [], props.resource.mgmtClusterId));
const status = computed(() => record.value?.status ?? {});

// The driver cannot fail Rancher's call, so this is where a user learns that an edit was refused.
const unsynced = computed(() => status.value.conditions?.find((condition) => condition.type === 'RancherSynced')?.message);

const summary = computed(() => {
  const ready = status.value.conditions?.find((condition) => condition.type === 'Ready');
  // Ignore a status that describes an earlier generation of the record.
  if (!ready || status.value.observedGeneration !== record.value?.metadata.generation) {
    return { color: 'info', text: 'Slipway has yet to work on the latest change.' };
  }
  if (ready.status === 'True') {
    return { color: 'success', text: 'The cluster is ready.' };
  }
  return { color: ['Failed', 'Invalid', 'Unreachable'].includes(ready.reason) ? 'error' : 'info', text: ready.message || ready.reason };
});

const facts = computed(() => {
  const { running, machines, steps } = status.value;
  return Object.entries({
    Record: `${ record.value?.metadata.namespace }/${ record.value?.metadata.name }`,
    Kubernetes: running?.kubernetesVersion,
    Platform: running?.platform && `${ running.platform.name } ${ running.platform.version }`,
    Machines: machines && `${ machines.ready } of ${ machines.total } ready`,
    Steps: steps && `${ steps.ready } of ${ steps.total } done`,
  }).filter(([, value]) => value);
});

onMounted(async() => {
  try {
    records.value = await loadRecords(store);
  } catch (error) {
    failure.value = messageOf(error);
  }
});
</script>

<template>
  <div class="slipway-progress">
    <Banner v-if="failure" color="error" role="alert">{{ failure }}</Banner>
    <p v-else-if="!records" role="status"><i class="icon icon-spinner icon-spin" /> Loading</p>
    <Banner v-else-if="!record" color="warning">Slipway has no record of this cluster yet. If that lasts, the cluster's conditions or Rancher's log say why.</Banner>
    <template v-else>
      <Banner v-if="unsynced" color="error" role="alert">{{ unsynced }}</Banner>
      <Banner :color="summary.color" role="status">{{ summary.text }}</Banner>
      <dl>
        <div v-for="[name, value] in facts" :key="name">
          <dt class="text-muted">{{ name }}</dt>
          <dd>{{ value }}</dd>
        </div>
      </dl>
      <table v-if="status.unfinished?.length">
        <thead>
          <tr><th>State</th><th>Unfinished step</th><th>Detail</th></tr>
        </thead>
        <tbody>
          <tr v-for="step in status.unfinished" :key="step.name">
            <td><BadgeState :color="COLORS[step.state] ?? 'bg-darker'" :label="step.state" /></td>
            <td>{{ step.name }}</td>
            <td class="detail">{{ step.message }}</td>
          </tr>
        </tbody>
      </table>
    </template>
    <button type="button" class="btn role-secondary mt-20" @click="router.push(editRoute(resource))">Edit with Slipway</button>
  </div>
</template>

<style scoped>
dl { display: flex; flex-wrap: wrap; gap: 12px 48px; margin: 16px 0; }
dd { margin: 4px 0 0; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 8px 24px 8px 0; border-bottom: 1px solid var(--border); text-align: left; white-space: nowrap; }
.detail { width: 100%; white-space: normal; overflow-wrap: anywhere; }
</style>

<script setup lang="ts">
import { computed } from 'vue';
import BadgeState from '@components/BadgeState/BadgeState.vue';
import Banner from '@components/Banner/Banner.vue';
import { useDashboard } from '../model/context';
import { conditionOf, editRoute, idOf, recordOf, type ListedCluster } from '../model/rancher';
import { useRecords } from '../model/records';

const COLORS: Record<string, string> = { Running: 'bg-info', Failed: 'bg-error', Blocked: 'bg-warning', Held: 'bg-warning' };

const props = defineProps<{ resource: ListedCluster }>();
const { router } = useDashboard();
const { records, failure } = useRecords();

const record = computed(() => recordOf(records.value ?? [], idOf(props.resource)));
const status = computed(() => record.value?.status ?? {});

// Slipway sets this condition on the cluster itself, so it is there even if no record was stored.
const reconciled = computed(() => conditionOf(props.resource.mgmt, 'Reconciled'));
const unsynced = computed(() => conditionOf(record.value, 'RancherSynced')?.message?.replace(/^t/, 'T'));

const summary = computed(() => {
  const ready = conditionOf(record.value, 'Ready');
  // Ignore a status that describes an earlier generation of the record.
  if (!ready || status.value.observedGeneration !== record.value?.metadata.generation) {
    return { color: 'info', text: 'Slipway has yet to work on the latest change.' };
  }
  if (ready.status === 'True') {
    return unsynced.value ? { color: 'info', text: 'The cluster runs as it did before that edit.' } : { color: 'success', text: 'The cluster is ready.' };
  }
  return { color: ['Failed', 'Invalid', 'Unreachable'].includes(ready.reason ?? '') ? 'error' : 'info', text: ready.message || ready.reason };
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
</script>

<template>
  <div class="slipway-progress">
    <Banner v-if="failure" color="error" role="alert">{{ failure }}</Banner>
    <p v-else-if="!records" role="status"><i class="icon icon-spinner icon-spin" /> Loading</p>
    <Banner v-else-if="!record && reconciled?.status === 'False'" color="error" role="alert">{{ reconciled.message }}</Banner>
    <Banner v-else-if="!record" color="info" role="status">
      {{ reconciled?.message || 'Slipway has not seen this cluster yet. If that lasts, ask an administrator to run "slipway rancher check".' }}
    </Banner>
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
.detail { width: 100%; white-space: pre-line; overflow-wrap: anywhere; }
.banner { white-space: pre-line; overflow-wrap: anywhere; }

/* On a phone a step's detail goes beneath its state and name. */
@media (max-width: 640px) {
  thead { display: none; }
  tr { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 12px; padding: 8px 0; border-bottom: 1px solid var(--border); }
  td { padding: 0; border: 0; white-space: normal; overflow-wrap: anywhere; }
}
</style>

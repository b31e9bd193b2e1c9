<script setup lang="ts">
import { useEditing } from '../model/context';
import { newPool, type Pool } from '../model/form';
import FormField from './FormField.vue';
import PairList from './PairList.vue';
import PoolRow from './PoolRow.vue';

const { form, mode } = useEditing();

// A row's key is neither its pool's name nor its index, because both change while the user edits.
const keys = new Map<Pool, number>();
function keyOf(pool: Pool) {
  return keys.get(pool) ?? keys.set(pool, keys.size).get(pool);
}
</script>

<template>
  <section>
    <h3>Machines</h3>
    <div class="slipway-grid">
      <FormField v-model="form.controlPlaneReplicas" path="controlPlaneReplicas" label="Control plane machines" inputmode="numeric" />
    </div>
    <PairList v-model="form.controlPlaneVariables" path="controlPlaneVariables" noun="control plane variable" />
    <PoolRow v-for="(pool, i) in form.nodePools" :key="keyOf(pool)" :index="i" />
    <p v-if="!form.nodePools.length" class="text-muted mb-10">With no pools, the cluster has the workers that its template describes.</p>
    <p v-if="mode === 'edit'" class="text-muted mb-10">Removing or renaming a pool deletes its machines.</p>
    <button v-if="mode !== 'view'" type="button" class="btn btn-sm role-tertiary" @click="form.nodePools.push(newPool(''))">Add pool</button>
  </section>
</template>

<script setup lang="ts">
import Checkbox from '@components/Form/Checkbox/Checkbox.vue';
import { useEditing } from '../model/context';

const CONSENTS = {
  Adopt: 'Take over objects and Helm releases that exist already.',
  Downgrade: 'Move the platform to a lower version, and undo its later migrations.',
  EmptyBundle: 'Remove every step of the platform from the cluster.',
  DeleteVolumes: 'Delete volumes and their data with the steps or the cluster that hold them.',
  ReplaceCRDs: 'Replace a CRD with an older one or with that of another chart, which can drop stored fields.',
  SkipCleanup: 'Destroy the cluster even if load balancers remain. They go on costing money.',
};

const { form, mode } = useEditing();

function set(consent: string, given: boolean) {
  form.allow = [...form.allow.filter((other) => other !== consent), ...given ? [consent] : []];
}
</script>

<template>
  <fieldset data-field="allow">
    <legend>Allow what Slipway otherwise refuses</legend>
    <div class="slipway-grid">
      <Checkbox
        v-for="(explanation, consent) in CONSENTS"
        :key="consent"
        :value="form.allow.includes(consent)"
        :label="consent"
        :description="explanation"
        :mode="mode"
        @update:value="set(consent, $event)"
      />
    </div>
  </fieldset>
</template>

<style scoped>
fieldset { min-width: 0; margin: 0; padding: 0; border: 0; }
legend { margin-bottom: 8px; font-size: inherit; }
</style>

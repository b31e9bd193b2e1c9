<script setup lang="ts">
import { computed, nextTick, provide, reactive, ref } from 'vue';
import Banner from '@components/Banner/Banner.vue';
import CruResourceFooter from '@shell/components/CruResourceFooter.vue';
import type { Catalog } from '../model/catalog';
import { EDITING, useDashboard } from '../model/context';
import { writeConfig, type Form } from '../model/form';
import { LIST_ROUTE, messageOf, saveCluster, type Cluster } from '../model/rancher';
import { validate } from '../model/validate';
import FormField from './FormField.vue';
import MachinesSection from './MachinesSection.vue';
import PairList from './PairList.vue';
import PlatformSection from './PlatformSection.vue';
import TemplateSection from './TemplateSection.vue';

const props = defineProps<{ mode: string; cluster: Cluster; catalog: Catalog; initial: Form }>();
const { router } = useDashboard();

const before = { ...props.cluster.slipwayEngineConfig };
const form = reactive(props.initial);
const errors = computed(() => validate(form, props.catalog, before));
const touched = reactive(new Set<string>());
const triedToSave = ref(false);
const refusal = ref('');
const root = ref<HTMLElement>();

provide(EDITING, {
  form,
  catalog: props.catalog,
  mode: props.mode,
  errorOf: (path) => triedToSave.value || touched.has(path) ? errors.value[path] : undefined,
  touch,
});

// Wait for the mouse button to be released: a message that appeared earlier would move the button from under the pointer.
function touch(path: string) {
  if (document.querySelector(':active')) {
    document.addEventListener('mouseup', () => touched.add(path), { once: true });
  } else {
    touched.add(path);
  }
}

async function showFirstError() {
  await nextTick();
  const messages = [...root.value?.querySelectorAll('.slipway-field [role=alert]') ?? []];
  messages.forEach((message) => message.closest('details')?.setAttribute('open', ''));
  messages[0]?.parentElement?.querySelector<HTMLElement>('[role=combobox], input, textarea')?.focus();
}

async function save(done: (succeeded: boolean | 'cancelled') => void) {
  triedToSave.value = true;
  refusal.value = '';
  if (Object.keys(errors.value).length) {
    done('cancelled');
    return showFirstError();
  }
  try {
    await saveCluster(props.cluster, form.name, writeConfig(form, before, props.catalog.driverName));
    done(true);
    router.push(LIST_ROUTE);
  } catch (error) {
    refusal.value = `Rancher did not save the cluster. ${ messageOf(error) }`;
    done(false);
  }
}
</script>

<template>
  <div ref="root" class="slipway-form">
    <Banner v-if="mode === 'edit'" color="info">Only what you change here is applied. A version that a fleet rollout has set stays, unless you choose another.</Banner>
    <div class="slipway-grid">
      <FormField v-model="form.name" path="name" label="Cluster name" required />
      <FormField
        v-model="form.namespace"
        path="namespace"
        label="Namespace"
        hint="Holds the cluster's record and the Secrets that it uses."
        :options="catalog.namespaces.length ? catalog.namespaces : undefined"
        :disabled="mode !== 'create'"
      />
    </div>
    <TemplateSection />
    <MachinesSection />
    <PlatformSection />
    <details class="mt-10">
      <summary>Pull secrets, registration, consents and labels</summary>
      <div class="slipway-grid">
        <FormField v-model="form.imagePullSecrets" path="imagePullSecrets" label="Image pull secrets" hint="Names of shared Secrets to copy into the cluster." />
        <FormField v-model="form.register" path="register" label="Register with" :options="['ClusterProfile', 'ArgoCD', 'Verrazzano']" multiple />
        <FormField v-model="form.allow" path="allow" label="Allow" :options="['Adopt', 'Downgrade', 'EmptyBundle', 'DeleteVolumes', 'ReplaceCRDs', 'SkipCleanup']" multiple />
      </div>
      <PairList v-model="form.recordLabels" path="recordLabels" noun="rollout label" />
    </details>
    <Banner v-if="refusal" color="error" role="alert">{{ refusal }}</Banner>
    <CruResourceFooter :mode="mode" @finish="save" @cancel-confirmed="router.push(LIST_ROUTE)" />
  </div>
</template>

<style lang="scss">
.slipway-form {
  padding-bottom: 20px;

  h3 { margin: 20px 0 10px; }
  summary { margin-bottom: 12px; color: var(--link); cursor: pointer; }

  .slipway-grid {
    display: grid;
    grid-template-columns: repeat(auto-fill, minmax(max(260px, 30%), 1fr));
    gap: 12px 16px;
    margin-bottom: 12px;
  }

  .slipway-row {
    display: flex;
    flex-wrap: wrap;
    align-items: flex-start;
    gap: 12px 16px;
    margin-bottom: 10px;

    > .slipway-field { flex: 1 1 160px; }
    > .btn { margin-top: 8px; }
  }

  .yaml textarea { font-family: monospace; }
}
</style>

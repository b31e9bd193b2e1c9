<script setup lang="ts">
import { computed, nextTick, provide, reactive, ref } from 'vue';
import Banner from '@components/Banner/Banner.vue';
import CruResourceFooter from '@shell/components/CruResourceFooter.vue';
import { EDITING, useDashboard } from '../model/context';
import { changedOptions, Conflict, readForm, type Form } from '../model/form';
import { LIST_ROUTE, messageOf, saveCluster } from '../model/rancher';
import { review, type Review } from '../model/review';
import { validate, warn, type Situation } from '../model/validate';
import ChangeReview from './ChangeReview.vue';
import ChannelField from './ChannelField.vue';
import ConsentList from './ConsentList.vue';
import FormField from './FormField.vue';
import MachinesSection from './MachinesSection.vue';
import PairList from './PairList.vue';
import PlatformSection from './PlatformSection.vue';
import TemplateSection from './TemplateSection.vue';

const props = defineProps<{ mode: string; clusterId?: string; situation: Situation; initial: Form }>();
const { store, router } = useDashboard();

const { catalog, before, opened, running } = props.situation;
const form = reactive(props.initial);
const errors = computed(() => validate(form, props.situation));
const warnings = computed(() => warn(form, catalog));
const pending = ref<Review>();
const touched = reactive(new Set<string>());
const triedToSave = ref(false);
const refusal = ref('');
const root = ref<HTMLElement>();

provide(EDITING, {
  form,
  opened,
  running,
  catalog,
  mode: props.mode,
  errorOf: (path) => triedToSave.value || touched.has(path) ? errors.value[path] : undefined,
  warningOf: (path) => warnings.value[path],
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

type Done = (succeeded: boolean | 'cancelled') => void;

async function finish(done: Done) {
  triedToSave.value = true;
  refusal.value = '';
  if (Object.keys(errors.value).length) {
    done('cancelled');
    return showFirstError();
  }
  const changes = opened && review(opened, form);
  if (changes && Object.values(changes).flat().length) {
    done('cancelled');
    pending.value = changes;
    return;
  }
  return save(done);
}

async function save(done?: Done) {
  try {
    const changed = changedOptions(form, opened ?? readForm('', {}), before);
    await saveCluster(store, { id: props.clusterId, name: form.name === opened?.name ? undefined : form.name, before, changed }, catalog.driverName);
    done?.(true);
    router.push(LIST_ROUTE);
  } catch (error) {
    refusal.value = error instanceof Conflict ? error.message : `Rancher did not save the cluster. ${ messageOf(error) }`;
    pending.value = undefined;
    done?.(false);
  }
}
</script>

<template>
  <ChangeReview v-if="pending" :review="pending" @back="pending = undefined" @confirm="save()" />
  <div v-show="!pending" ref="root" class="slipway-form">
    <Banner v-if="mode === 'edit'" color="info">Only what you change here is applied. You will see what that does before it is saved.</Banner>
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
      <ChannelField />
    </div>
    <TemplateSection />
    <MachinesSection />
    <PlatformSection />
    <details class="mt-10">
      <summary>Pull secrets, registration, consents and labels</summary>
      <div class="slipway-grid">
        <FormField v-model="form.imagePullSecrets" path="imagePullSecrets" label="Image pull secrets" hint="Names of shared Secrets to copy into the cluster." />
        <FormField v-model="form.register" path="register" label="Register with" :options="['ClusterProfile', 'ArgoCD', 'Verrazzano']" multiple />
      </div>
      <ConsentList />
      <PairList v-model="form.recordLabels" path="recordLabels" noun="rollout label" />
    </details>
    <Banner v-if="refusal" color="error" role="alert">{{ refusal }}</Banner>
    <CruResourceFooter :mode="mode" @finish="finish" @cancel-confirmed="router.push(LIST_ROUTE)" />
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

  .banner { white-space: pre-line; }
  .yaml textarea { font-family: monospace; }
}
</style>

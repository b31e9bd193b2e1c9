<script setup lang="ts">
import { onMounted, ref } from 'vue';
import Banner from '@components/Banner/Banner.vue';
import { once } from '../model/context';
import type { Review } from '../model/review';

const GROUPS = [
  { kind: 'deleted', title: 'Deleted', color: 'error' },
  { kind: 'replaced', title: 'Machines replaced', color: 'warning' },
  { kind: 'changed', title: 'Changed', color: 'info' },
] as const;

defineProps<{ review: Review }>();
const emit = defineEmits<{(event: 'back' | 'confirm'): void }>();
const heading = ref<HTMLElement>();
const saving = ref(false);

const confirm = once(() => {
  saving.value = true;
  emit('confirm');
});

onMounted(() => heading.value?.focus());
</script>

<template>
  <section class="slipway-review" aria-labelledby="slipway-review-title">
    <h3 id="slipway-review-title" ref="heading" tabindex="-1">What this edit does</h3>
    <Banner v-for="group in GROUPS.filter(({ kind }) => review[kind].length)" :key="group.kind" :color="group.color">
      <div>
        <h4>{{ group.title }}</h4>
        <ul>
          <li v-for="text in review[group.kind]" :key="text">{{ text }}</li>
        </ul>
      </div>
    </Banner>
    <div class="buttons">
      <button type="button" class="btn role-secondary" :disabled="saving" @click="emit('back')">Back to the form</button>
      <button type="button" class="btn role-primary" :disabled="saving" @click="confirm">Apply changes</button>
    </div>
  </section>
</template>

<style scoped>
h3 { outline: none; }
h4 { margin-bottom: 4px; }
ul { margin: 0; padding-left: 20px; overflow-wrap: anywhere; }
.buttons { display: flex; flex-wrap: wrap; justify-content: flex-end; gap: 12px; }
</style>

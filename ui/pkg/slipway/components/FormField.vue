<script setup lang="ts">
// One of Rancher's inputs, or a select when there are options, with its error or hint beneath it.
import { computed } from 'vue';
import LabeledInput from '@components/Form/LabeledInput/LabeledInput.vue';
import LabeledSelect from '@shell/components/form/LabeledSelect.vue';
import { useEditing } from '../model/context';

defineOptions({ inheritAttrs: false });

const props = defineProps<{
  path: string;
  label: string;
  hint?: string;
  options?: (string | { label: string; value: string })[];
}>();
const value = defineModel<string | string[] | undefined>({ required: true });

const editing = useEditing();
const error = computed(() => editing.errorOf(props.path));
const noteId = computed(() => `slipway-note-${ props.path }`);

// Rancher's create page cancels every Enter that reaches it.
function keepLineBreak(event: KeyboardEvent) {
  if (event.target instanceof HTMLTextAreaElement) {
    event.stopPropagation();
  }
}
</script>

<template>
  <div class="slipway-field" :data-field="path" @focusout="editing.touch(path)" @keydown.enter="keepLineBreak">
    <component
      :is="options ? LabeledSelect : LabeledInput"
      v-model:value="value"
      v-bind="options ? { options, ...$attrs } : $attrs"
      :label="label"
      :mode="editing.mode"
      :status="error ? 'error' : undefined"
      :aria-invalid="!!error"
      :aria-describedby="error || hint ? noteId : undefined"
    />
    <p v-if="error" :id="noteId" class="note text-error" role="alert">{{ error }}</p>
    <p v-else-if="hint" :id="noteId" class="note text-muted">{{ hint }}</p>
  </div>
</template>

<style scoped>
.slipway-field { min-width: 0; }
.note { margin-top: 4px; font-size: 12px; line-height: 16px; }
</style>

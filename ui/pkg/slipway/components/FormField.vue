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
  /** Enter starts a new line. In another multiline field that takes Shift, so that no line break gets in by habit. */
  lines?: boolean;
  options?: (string | { label: string; value: string })[];
}>();
const value = defineModel<string | string[] | undefined>({ required: true });

const editing = useEditing();
const error = computed(() => editing.errorOf(props.path));
const warning = computed(() => editing.warningOf(props.path));
const noteId = computed(() => `slipway-note-${ props.path }`);

/** A choice that the user types into a list of labelled ones has only a label. */
function reduce(choice: string | { label: string; value?: string }) {
  return typeof choice === 'string' ? choice : choice?.value ?? choice?.label;
}

function onEnter(event: KeyboardEvent) {
  if (!(event.target instanceof HTMLTextAreaElement)) {
    return;
  }
  // Rancher's create page cancels every Enter that reaches it.
  event.stopPropagation();
  if (!props.lines && !event.shiftKey) {
    event.preventDefault();
  }
}
</script>

<template>
  <div class="slipway-field" :data-field="path" @focusout="editing.touch(path)" @keydown.enter="onEnter">
    <component
      :is="options ? LabeledSelect : LabeledInput"
      v-model:value="value"
      v-bind="options ? { options, reduce, ...$attrs } : $attrs"
      :label="label"
      :mode="editing.mode"
      :status="error ? 'error' : undefined"
      :aria-invalid="!!error"
      :aria-describedby="error || warning || hint ? noteId : undefined"
    />
    <p v-if="error" :id="noteId" class="note text-error" role="alert">{{ error }}</p>
    <p v-else-if="warning" :id="noteId" class="note"><i class="icon icon-warning text-warning" aria-hidden="true" /> {{ warning }}</p>
    <p v-else-if="hint" :id="noteId" class="note text-muted">{{ hint }}</p>
  </div>
</template>

<style scoped>
.slipway-field { min-width: 0; }
.note { margin-top: 4px; font-size: 12px; line-height: 16px; }
</style>

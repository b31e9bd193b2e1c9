import { onMounted, ref } from 'vue';
import { useDashboard } from './context';
import { loadRecords, messageOf, type WorkloadCluster } from './rancher';

/** Loads the records that the user may see, and keeps them current. */
export function useRecords() {
  const { store } = useDashboard();
  const records = ref<WorkloadCluster[]>();
  const failure = ref('');
  onMounted(async() => {
    try {
      records.value = await loadRecords(store);
    } catch (error) {
      failure.value = messageOf(error);
    }
  });
  return { records, failure };
}

<script setup lang="ts">
// A notice above the list of clusters. A user who may not read records sees nothing.
import { computed } from 'vue';
import Banner from '@components/Banner/Banner.vue';
import { isLeft, LEFT_ROUTE } from '../model/rancher';
import { useRecords } from '../model/records';

defineOptions({ inheritAttrs: false });
const { records } = useRecords();
const count = computed(() => records.value?.filter(isLeft).length ?? 0);
</script>

<template>
  <Banner v-if="count" color="warning" role="status">
    <span>
      Slipway still has {{ count === 1 ? 'a cluster that is' : `${ count } clusters that are` }} gone from Rancher.
      <router-link :to="{ name: LEFT_ROUTE }">See what is left</router-link>
    </span>
  </Banner>
</template>

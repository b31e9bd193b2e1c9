import { createStore } from 'vuex';
import * as i18n from '@shell/store/i18n';

const copy = (value) => JSON.parse(JSON.stringify(value));

/**
 * world.resources holds Kubernetes objects by Rancher's name for their type, and world.clusters holds /v3 clusters by ID.
 * A save lands in world.saved, unless there is a world.refusal.
 */
export function makeStore(initial) {
  const store = createStore({
    state: { world: { clusters: {}, saved: [], ...initial } },
    getters: { 'management/schemaFor': ({ world }) => (type) => world.resources[type] && { id: type } },
    actions: {
      'management/findAll': ({ state }, { type }) => state.world.resources[type],
      'rancher/find': ({ state }, { id }) => state.world.clusters[id] ?? Promise.reject({ code: 'NotFound', message: `cluster "${ id }" not found` }),
      'rancher/create': (_, data) => model(data),
      'rancher/clone': (_, { resource }) => model(resource),
    },
    modules: { i18n: { ...i18n, namespaced: true, state: () => ({ ...i18n.state(), selected: 'en-us' }) } },
  });

  function model(data) {
    const { world } = store.state;
    return {
      ...copy(data),
      async save() {
        if (world.refusal) {
          throw world.refusal;
        }
        world.saved.push(copy(this));
      },
    };
  }

  return store;
}

import { h } from 'vue';
import SelectIconGrid from '@shell/components/SelectIconGrid.vue';
import Tab from '@shell/components/Tabbed/Tab.vue';
import Tabbed from '@shell/components/Tabbed/index.vue';

const LIST = '/c/:cluster/:product/:resource';

/** Rancher's list, create and detail pages for clusters, at Rancher's addresses and with the props that Rancher passes. */
export function makePages({ provisioners, actions, panels }, store) {
  const { clusters } = store.state.world;
  const listed = (id, router) => ({
    mgmtClusterId: id, mgmt: { status: clusters[id] }, machineProvider: clusters[id].annotations?.['ui.rancher/provider'], currentRouter: () => router,
  });
  const page = (name, path, render) => ({ name, path, component: { render() {
    return h('div', render(this.$route, this.$router));
  } } });

  return [
    page('c-cluster-product-resource', LIST, (_, router) => [h('h1', 'Clusters'), ...panels.map((panel) => h(panel)), ...Object.keys(clusters).map((id) => {
      // As in Rancher 2.15, a row is the management cluster.
      const cluster = { ...listed(id, router), id, mgmtClusterId: undefined };
      const buttons = actions.filter((a) => a.enabled(cluster)).map((a) => h('button', { onClick: () => a.invoke({}, [cluster]) }, a.label));
      return h('p', { 'data-cluster': id }, [clusters[id].name, ...buttons]);
    })]),

    page('c-cluster-product-resource-create', `${ LIST }/create`, ({ query }, router) => {
      const chosen = provisioners.find((p) => p.id === query.type);
      if (chosen) {
        const form = h(chosen.component, { mode: 'create', value: {}, provider: chosen.id });
        const onKeydown = (event) => event.key === 'Enter' && event.preventDefault();
        return [h('h1', `Cluster: Create ${ chosen.label }`), h('form', { onKeydown, onSubmit: (event) => event.preventDefault() }, form)];
      }
      const onClicked = ({ id }) => router.push({ query: { type: id } });
      return [h('h1', 'Cluster: Create'), h(SelectIconGrid, { rows: provisioners, keyField: 'id', nameField: 'label', onClicked })];
    }),

    page('c-cluster-product-resource-namespace-id', `${ LIST }/:namespace/:id`, ({ params }, router) => {
      const resource = listed(params.id, router);
      const props = { resource, useHash: false, extensionParams: resource.machineProvider ? { provider: resource.machineProvider } : null };
      return [h('h1', `Cluster: ${ clusters[params.id].name }`), h(Tabbed, props, () => h(Tab, { name: 'conditions', label: 'Conditions' }))];
    }),
  ];
}

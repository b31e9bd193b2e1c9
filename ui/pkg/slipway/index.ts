// Slipway's extension of Rancher's dashboard: a tile with a form, an edit page, a tab on the cluster's page, and a page of
// the clusters that Rancher has left behind.
import type { RouteRecordRaw } from 'vue-router';
import { editRoute, EDIT_ROUTE, LEFT_ROUTE, PROVIDER, PROVISIONING_CLUSTER, type ListedCluster } from './model/rancher';
import { SlipwayProvisioner } from './provisioner';
import metadata from './package.json';

/** The part of Rancher's IPlugin that is used here. */
interface Plugin {
  metadata: object;
  register(kind: string, name: string, value: unknown): void;
  addRoute(parent: string, route: RouteRecordRaw): void;
  addTab(where: string, when: object, tab: object): void;
  addPanel(where: string, when: object, panel: object): void;
  addAction(where: string, when: object, action: object): void;
}

export default function(plugin: Plugin): void {
  plugin.metadata = metadata;
  plugin.register('provisioner', PROVIDER, SlipwayProvisioner);

  // Rancher 2.15 shows only a banner in place of an external driver's edit form.
  plugin.addRoute('plain', { name: EDIT_ROUTE, path: '/slipway/clusters/:id/edit', component: () => import('./components/EditPage.vue'), props: true });
  plugin.addAction('table-action', { resource: [PROVISIONING_CLUSTER] }, {
    label: 'Edit with Slipway',
    icon: 'icon icon-edit',
    enabled: (cluster: ListedCluster) => cluster.machineProvider === PROVIDER,
    invoke: (_: unknown, [cluster]: ListedCluster[]) => cluster.currentRouter().push(editRoute(cluster)),
  });

  plugin.addRoute('plain', { name: LEFT_ROUTE, path: '/slipway/left', component: () => import('./components/LeftPage.vue') });
  plugin.addPanel('resource-list', { resource: [PROVISIONING_CLUSTER] }, { component: () => import('./components/LeftNotice.vue') });

  // Every Rancher from 2.12 on knows this location; its successor came later.
  plugin.addTab('tab', { resource: [PROVISIONING_CLUSTER], context: [{ provider: PROVIDER }] }, {
    name: 'slipway', label: 'Slipway', weight: 100, component: () => import('./components/ProgressTab.vue'),
  });
}

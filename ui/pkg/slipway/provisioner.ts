import { defineAsyncComponent, markRaw } from 'vue';
import type { IClusterProvisioner } from '@shell/core/types-provisioning';
import icon from './icon.svg';
import { PROVIDER } from './model/rancher';

const form = markRaw(defineAsyncComponent(() => import('./components/ProvisionerForm.vue')));

/** The tile on Rancher's "Create cluster" page. Sharing the driver's name makes it replace the tile that has no form. */
export class SlipwayProvisioner implements IClusterProvisioner {
  id = PROVIDER;
  label = 'Slipway';
  group = 'hosted';
  icon = icon;
  component = form;
  detailTabs = { machines: false, logs: false, registration: false, snapshots: false, related: true, events: false, conditions: true, autoscaler: false };
}

// All that the extension reads from and writes to Rancher's store.
import type { Catalog, Template, Platform } from './catalog';
import { mergeConfig, type Config } from './form';
import type { Assignment, Versions } from './versions';

export const PROVIDER = 'slipway';
export const PROVISIONING_CLUSTER = 'provisioning.cattle.io.cluster';
export const EDIT_ROUTE = 'slipway-cluster-edit';
export const LEFT_ROUTE = 'slipway-left-records';
export const LIST_ROUTE = { name: 'c-cluster-product-resource', params: { cluster: '_', product: 'manager', resource: PROVISIONING_CLUSTER } };

const DRIVER = 'management.cattle.io.kontainerdriver';
const TEMPLATE = 'slipway.dev.clustertemplate';
const PLATFORM = 'slipway.dev.platform';
const CHANNEL = 'slipway.dev.channel';
const RECORD = 'slipway.dev.workloadcluster';

export interface Store {
  dispatch<T>(action: string, payload: object): Promise<T>;
  getters: { 'management/schemaFor'(type: string): unknown };
}

interface Condition { type: string; status: string; reason?: string; message?: string }

/** A cluster as Rancher's lists and detail pages hold it. */
export interface ListedCluster {
  /** From Rancher 2.15 on, a row of the list is the management cluster itself, and has only its own ID. */
  id?: string;
  mgmtClusterId?: string;
  machineProvider?: string;
  mgmt?: { status?: { conditions?: Condition[] } };
  currentRouter(): { push(route: object): void };
}

/** A cluster as Rancher's /v3 API holds it. */
export interface Cluster {
  name: string;
  annotations?: Record<string, string>;
  slipwayEngineConfig?: Config;
  save(): Promise<unknown>;
}

interface Metadata {
  name: string;
  namespace?: string;
  generation?: number;
  deletionTimestamp?: string;
  annotations?: Record<string, string>;
}

interface Count { ready: number; total: number }

export interface WorkloadCluster {
  metadata: Metadata;
  spec?: { assigned?: Assignment };
  status?: {
    observedGeneration?: number;
    conditions?: Condition[];
    running?: Versions;
    machines?: Count;
    steps?: Count;
    unfinished?: { name: string; state: string; message?: string }[];
  };
}

export function idOf(cluster: Partial<ListedCluster>): string {
  return cluster.mgmtClusterId ?? cluster.id ?? '';
}

export function editRoute(cluster: ListedCluster) {
  return { name: EDIT_ROUTE, params: { id: idOf(cluster) } };
}

/** Returns a list that Rancher keeps current. A kind has a schema only if it exists and the user may see it. */
async function findAll<T>(store: Store, type: string): Promise<T[]> {
  if (!store.getters['management/schemaFor'](type)) {
    throw new Error(`You cannot list ${ type }. Ask an administrator to install Slipway in Rancher's local cluster and to give you the role "Use Slipway".`);
  }
  return store.dispatch('management/findAll', { type });
}

export async function loadCatalog(store: Store): Promise<Catalog> {
  const [drivers, templates, platforms, channels] = await Promise.all([
    findAll<{ metadata: Metadata; spec: { active: boolean }; status?: { displayName?: string } }>(store, DRIVER),
    findAll<{ spec: Template }>(store, TEMPLATE),
    findAll<{ spec: Platform }>(store, PLATFORM),
    findAll<{ metadata: Metadata; status?: { current?: { versions: Versions } } }>(store, CHANNEL),
  ]);
  const driver = drivers.find((d) => d.spec.active && d.status?.displayName === PROVIDER);
  if (!driver) {
    throw new Error('The Slipway cluster driver is not active. Ask an administrator to run "slipway rancher check".');
  }
  return {
    driverName: driver.metadata.name,
    namespaces: driver.metadata.annotations?.['slipway.dev/namespaces']?.split(',') ?? [],
    templates: templates.map((t) => t.spec),
    platforms: platforms.map((p) => p.spec),
    channels: channels.map(({ metadata, status }) => ({ namespace: metadata.namespace ?? '', name: metadata.name, current: status?.current?.versions })),
  };
}

/** Returns a copy to edit, or a new cluster when there is no ID. */
export async function loadCluster(store: Store, id?: string): Promise<Cluster> {
  if (!id) {
    return store.dispatch('rancher/create', { type: 'cluster', name: '' });
  }
  const resource = await store.dispatch<Cluster>('rancher/find', { type: 'cluster', id, opt: { force: true } });
  if (!resource.slipwayEngineConfig) {
    throw new Error(`Cluster ${ resource.name } was not made by Slipway.`);
  }
  return store.dispatch('rancher/clone', { resource });
}

/** The changes to a cluster, whose config was `before` when the form was opened. */
export interface Edit { id?: string; name?: string; before: Config; changed: Config }

/** Reads the cluster again first, so that what others have saved meanwhile stays. */
export async function saveCluster(store: Store, edit: Edit, driverName: string): Promise<void> {
  const cluster = await loadCluster(store, edit.id);
  cluster.name = edit.name ?? cluster.name;
  cluster.slipwayEngineConfig = mergeConfig(edit.changed, edit.before, cluster.slipwayEngineConfig ?? {}, driverName);
  // Rancher picks the extension for a cluster's pages by this annotation.
  cluster.annotations = { ...cluster.annotations, 'ui.rancher/provider': PROVIDER };
  await cluster.save();
}

export function loadRecords(store: Store): Promise<WorkloadCluster[]> {
  return findAll(store, RECORD);
}

export function conditionOf(holder: { status?: { conditions?: Condition[] } } | undefined, type: string): Condition | undefined {
  return holder?.status?.conditions?.find((condition) => condition.type === type);
}

/** Reports whether Rancher made a record, and no longer has its cluster. */
export function isLeft(record: WorkloadCluster): boolean {
  return conditionOf(record, 'RancherSynced')?.reason === 'RancherClusterGone';
}

export function recordOf(records: WorkloadCluster[], id: string): WorkloadCluster | undefined {
  return records.find((record) => record.metadata.annotations?.['slipway.dev/rancher-cluster'] === id && !isLeft(record));
}

/** Rancher's store rejects with plain objects as well as with Errors. */
export function messageOf(error: unknown): string {
  const { message, code, fieldName } = (error ?? {}) as Record<string, string | undefined>;
  return [fieldName, message || code || String(error)].filter(Boolean).join(': ');
}

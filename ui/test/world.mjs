// What the stand-in's admin cluster holds in the form's tests.

const variables = [
  { name: 'AWS_REGION', description: 'The region of the machines.', required: true },
  { name: 'AWS_NODE_MACHINE_TYPE', description: 'The instance type of the workers.', default: 'm7i.large' },
  { name: 'AWS_CREDENTIALS', required: true, secret: true },
];
const steps = [{ bundle: 'full', name: 'ingress' }, { bundle: 'full', name: 'monitoring', optional: true }];
const published = (specs) => specs.map((spec) => ({ spec }));

export function makeWorld(config) {
  return {
    resources: {
      'management.cattle.io.kontainerdriver': [
        { metadata: { name: 'other' }, spec: { active: true }, status: { displayName: 'other' } },
        { metadata: { name: 'kd-abcde', annotations: { 'slipway.dev/namespaces': 'rancher-clusters,lab' } }, spec: { active: true }, status: { displayName: 'slipway' } },
      ],
      'slipway.dev.clustertemplate': published([
        { name: 'aws', version: '1.0.0', description: 'EC2 machines with kubeadm.', variables, workers: ['md-0', 'gpu'] },
        { name: 'local', version: '1.0.0' },
        { name: 'metal', version: '1.0.0', namespaces: ['lab'] },
      ]),
      'slipway.dev.platform': published([
        ...['1.9.0', '1.10.0-rc.1', '1.10.0'].map((version) => (
          { name: 'base', version, description: 'Network, ingress and monitoring.', bundles: ['full', 'minimal'], kubernetes: '>=1.32', steps }
        )),
        { name: 'demo', version: '1.0.0', bundles: ['full'] },
      ]),
      'slipway.dev.channel': [],
      'slipway.dev.workloadcluster': [],
    },
    clusters: config ? {
      'c-abcde': { name: 'shop-eu', annotations: { 'ui.rancher/provider': 'slipway', kept: 'yes' }, slipwayEngineConfig: config },
      'c-other': { name: 'imported' },
    } : {},
  };
}

/** Returns the world with more published templates or platforms, or with the record of its cluster. */
export function add(world, kind, ...objects) {
  const metadata = { namespace: 'rancher-clusters', name: 'shop-eu', generation: 1, annotations: { 'slipway.dev/rancher-cluster': 'c-abcde' } };
  world.resources[`slipway.dev.${ kind }`].push(...kind === 'workloadcluster' ? objects.map((record) => ({ metadata, ...record })) : published(objects));
  return world;
}

/** A config as someone might write it through the API: in YAML, with things that the form has no field for. */
export const handwritten = {
  driverName: 'kd-abcde',
  namespace: 'rancher-clusters',
  template: 'aws',
  templateVersion: '1.0.0',
  kubernetesVersion: 'v1.34.3',
  variables: '{AWS_REGION: 1.30}',
  variablesFrom: '- secretRef: {name: cloud}',
  controlPlaneReplicas: 0,
  nodePools: '[{name: general, replicas: 2, labels: {zone: 0123}, taints: [{key: gpu, effect: NoExecute}]}]',
  platform: 'base',
  platformVersion: '1.9.0',
  values: '{"big": 9007199254740993}',
  overrides: '{"ingress": {"version": "4.15.2"}}',
  imagePullSecrets: '[{"name": "registry", "namespaces": ["shop"]}]',
  waitSeconds: 90,
};

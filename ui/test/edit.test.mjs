import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { CLUSTERS, startDashboard } from './dashboard.mjs';
import { add, handwritten, makeWorld } from './world.mjs';

const EDIT = '/slipway/clusters/c-abcde/edit';
const DETAIL = `${ CLUSTERS }/fleet-default/c-abcde`;
const dashboard = await startDashboard();
after(() => dashboard.close());

test('an edit changes what the user changed and keeps the rest to the letter', () => dashboard.visit(CLUSTERS, makeWorld(handwritten), async(user) => {
  await user.page.getByText('imported').waitFor();
  assert.equal(await user.page.locator('[data-cluster="c-other"] button').count(), 0);
  await user.click('Edit with Slipway');
  assert.equal(await user.valueOf('variables.AWS_REGION'), '1.30');
  await user.fill('nodePools.0.replicas', '5');
  await user.choose('platformVersion', '1.10.0');
  await user.page.getByText('Pull secrets, registration').click();
  await user.fill('imagePullSecrets', 'registry, mirror');
  await user.field('allow').getByText('Downgrade', { exact: true }).click();
  await user.screenshot('edit');

  const { annotations, slipwayEngineConfig: config } = await user.save('Save');
  assert.equal(annotations.kept, 'yes');
  assert.deepEqual(config, {
    ...handwritten,
    revision: config.revision,
    platformVersion: '1.10.0',
    nodePools: '[{"name":"general","replicas":5,"labels":{"zone":"0123"},"taints":[{"key":"gpu","value":"","effect":"NoExecute"}]}]',
    imagePullSecrets: '[{"name":"registry","namespaces":["shop"]},{"name":"mirror"}]',
    allow: ['Downgrade'],
  });
}));

test('an edit can switch the delivery and give the newer consents', () => dashboard.visit(EDIT, makeWorld({ ...handwritten, delivery: 'Flux' }), async(user) => {
  await user.choose('delivery', 'Direct');
  await user.page.getByText('Pull secrets, registration').click();
  assert.match(await user.textOf('allow'), /ReplaceCRDs\s+Replace a CRD.*SkipCleanup\s+Destroy the cluster even if/s);

  assert.equal((await user.save('Save')).slipwayEngineConfig.delivery, 'Direct');
}));

const terse = {
  ...handwritten,
  variables: 'AWS_REGION: eu-west-1\nBLANK:',
  nodePools: `- &first {name: a, replicas: 10, autoscaling: null, labels: null, variables: {SIZE: null}, taints: [{key: gpu, value: ~, effect: NoExecute}]}
- {<<: *first, name: b}`,
};

test('merge keys and nulls mean what they do to the driver', () => dashboard.visit(EDIT, makeWorld(terse), async(user) => {
  await user.fill('nodePools.0.replicas', '11');
  await user.fill('variables.AWS_REGION', 'eu-west-2');

  const { nodePools, variables } = (await user.save('Save')).slipwayEngineConfig;
  const shared = { variables: { SIZE: 'null' }, taints: [{ key: 'gpu', value: '', effect: 'NoExecute' }] };
  assert.deepEqual(JSON.parse(nodePools), [{ name: 'a', replicas: 11, ...shared }, { name: 'b', replicas: 10, ...shared }]);
  assert.deepEqual(JSON.parse(variables), { AWS_REGION: 'eu-west-2', BLANK: '' });
}));

test('saving with no change still makes Slipway work on the cluster', () => dashboard.visit(EDIT, makeWorld({ ...handwritten, revision: 'old' }), async(user) => {
  const { revision, ...config } = (await user.save('Save')).slipwayEngineConfig;
  assert.notEqual(revision, 'old');
  assert.deepEqual(config, handwritten);
}));

test('a config that cannot be read is not offered for saving', () => dashboard.visit(EDIT, makeWorld({ ...handwritten, nodePools: '{"name": "a"}' }), async(user) => {
  assert.match(await user.page.getByRole('alert').innerText(), /nodePools must be/);
  assert.equal(await user.page.getByRole('button').count(), 0);
}));

test('the tab follows the record', () => dashboard.visit(DETAIL, makeWorld(handwritten), async(user) => {
  const { page } = user;
  const put = (generation, status) => page.evaluate((record) => {
    window.world.resources['slipway.dev.workloadcluster'].splice(0, 1, record);
  }, { metadata: { namespace: 'rancher-clusters', name: 'shop-eu', generation, annotations: { 'slipway.dev/rancher-cluster': 'c-abcde' } }, status });
  await page.getByText('has not seen this cluster yet').waitFor();
  const show = (status, message) => page.evaluate((condition) => {
    window.world.clusters['c-abcde'].conditions = [condition];
  }, { type: 'Reconciled', status, message });
  await show('Unknown', 'Checking the options');
  await page.getByRole('status').getByText('Checking the options').waitFor();
  await show('False', 'Slipway cannot make this cluster: <b>why</b>');
  assert.equal(await page.getByRole('alert').innerText(), 'Slipway cannot make this cluster: <b>why</b>');

  await put(1, {
    observedGeneration: 1,
    conditions: [{ type: 'Ready', status: 'False', reason: 'Progressing', message: 'Installing the platform\nWaiting for machines' }],
    running: { kubernetesVersion: 'v1.34.3' },
    machines: { ready: 4, total: 5 },
    steps: { ready: 7, total: 11 },
    unfinished: [
      { name: 'monitoring', state: 'Failed', message: 'chart <b>monitoring</b> 9.9.9 was not found' },
      { name: 'ingress', state: 'Running', message: 'Deployment ingress/controller: 1 of 2 replicas are available' },
      { name: 'dashboards', state: 'Blocked', message: 'monitoring failed' },
      { name: 'shop', state: 'Pending', message: 'waits for ingress' },
    ],
  });
  await page.getByText('7 of 11 done').waitFor();
  assert.match(await page.getByRole('status').innerText(), /platform\nWaiting/);
  assert.match(await page.getByRole('row').nth(1).innerText(), /Failed\s+monitoring\s+chart <b>monitoring<\/b> 9.9.9/);
  await user.screenshot('tab');

  await user.screenshot('tab-phone', 390);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth) <= 390);
  assert.ok((await page.locator('.detail').first().boundingBox()).width > 250, 'a detail has the width of the page');

  const ready = { observedGeneration: 1, conditions: [{ type: 'Ready', status: 'True', reason: 'Succeeded' }] };
  await put(1, ready);
  await page.getByText('The cluster is ready.').waitFor();
  const refused = { type: 'RancherSynced', status: 'False', reason: 'Invalid', message: 'the last edit in Rancher was not applied' };
  await put(1, { ...ready, conditions: [...ready.conditions, refused] });
  assert.match(await page.getByRole('alert').innerText(), /was not applied/);
  assert.equal(await page.getByText('The cluster is ready.').count(), 0);
  await put(2, ready);
  await page.getByText('yet to work on the latest change').waitFor();

  await user.click('Edit with Slipway');
  assert.equal(await user.valueOf('name'), 'shop-eu');
}));

test('other clusters have no tab', () => dashboard.visit(`${ CLUSTERS }/fleet-default/c-other`, makeWorld(handwritten), async({ page }) => {
  await page.getByRole('tab', { name: 'Conditions' }).waitFor();
  assert.equal(await page.getByRole('tab').count(), 1);
}));

test('the list of clusters leads to the records that Rancher has left', async() => {
  const gone = { type: 'RancherSynced', status: 'False', reason: 'RancherClusterGone' };
  const waiting = { type: 'Ready', status: 'False', reason: 'Deleting', message: 'Service shop/edge is still there' };
  const world = add(makeWorld(handwritten), 'workloadcluster', {},
    { metadata: { namespace: 'lab', name: 'running' }, status: { conditions: [gone], machines: { ready: 3, total: 3 } } },
    { metadata: { namespace: 'lab', name: 'going', deletionTimestamp: '2027-01-01T00:00:00Z' }, status: { conditions: [gone, waiting] } });
  await dashboard.visit(CLUSTERS, world, async({ page }) => {
    await page.getByText('still has 2 clusters that are gone').waitFor();
    await page.getByRole('link', { name: 'See what is left' }).click();
    await page.getByRole('heading', { name: 'lab/going' }).waitFor();
    const [running, going, ...others] = await page.locator('section').allInnerTexts();
    assert.match(running, /with 3 machines[^]*slipway delete running -n lab[^]*kubectl -n lab annotate workloadcluster running slipway.dev\/rancher-cluster-/);
    assert.match(going, /waits for: Service shop\/edge is still there/);
    assert.deepEqual(others, []);

    await page.evaluate(() => window.world.resources['slipway.dev.workloadcluster'].splice(1));
    await page.getByText('Nothing is left').waitFor();
  });
});

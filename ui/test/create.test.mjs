import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { load } from 'js-yaml';
import { CLUSTERS, startDashboard } from './dashboard.mjs';
import { makeWorld } from './world.mjs';

const FORM = `${ CLUSTERS }/create?type=slipway`;
const dashboard = await startDashboard();
after(() => dashboard.close());

async function fillLeast(user) {
  await user.fill('name', 'shop');
  await user.choose('template', 'local');
  await user.fill('kubernetesVersion', 'v1.34.3');
}

test('the tile leads to a form that saves a cluster', () => dashboard.visit(`${ CLUSTERS }/create`, makeWorld(), async(user) => {
  await user.page.getByText('Slipway').waitFor();
  await user.screenshot('tile');
  await user.page.getByText('Slipway').click();

  await user.fill('name', 'shop-eu');
  await user.choose('template', 'aws');
  await user.fill('kubernetesVersion', 'v1.34.3');
  await user.fill('variables.AWS_REGION', 'eu-west-1');
  await user.fill('variablesFrom', 'shop-eu-cloud');
  await user.fill('controlPlaneReplicas', '3');
  await user.click('Add pool');
  await user.fill('nodePools.1.name', 'batch');
  await user.page.locator('[data-pool="1"]').getByText('Autoscale').click();
  await user.fill('nodePools.1.min', '0');
  await user.fill('nodePools.1.max', '20');
  await user.choose('platform', 'base');
  await user.choose('bundle', 'full');
  await user.fill('values', 'domain: shop.example.com');
  await user.page.getByRole('heading', { level: 1 }).click();
  await user.screenshot('create');
  assert.equal(await user.field('variables.AWS_CREDENTIALS').count(), 0, 'a secret variable has no field');

  const { slipwayEngineConfig: { revision, ...config }, ...cluster } = await user.save('Create');
  assert.deepEqual(cluster, { type: 'cluster', name: 'shop-eu', annotations: { 'ui.rancher/provider': 'slipway' } });
  assert.ok(revision);
  assert.deepEqual(config, {
    driverName: 'kd-abcde',
    namespace: 'rancher-clusters',
    template: 'aws',
    templateVersion: '1.0.0',
    kubernetesVersion: 'v1.34.3',
    variables: '{"AWS_REGION":"eu-west-1"}',
    variablesFrom: '[{"secretRef":{"name":"shop-eu-cloud"}}]',
    controlPlaneReplicas: 3,
    nodePools: '[{"name":"general","replicas":2},{"name":"batch","autoscaling":{"min":0,"max":20}}]',
    platform: 'base',
    platformVersion: '1.10.0',
    bundle: 'full',
    values: 'domain: shop.example.com',
  });
}));

test('the choices are what the namespace may use, newest first', () => dashboard.visit(FORM, makeWorld(), async(user) => {
  assert.deepEqual(await user.choicesOf('template'), ['aws', 'local']);
  await user.choose('namespace', 'lab');
  assert.deepEqual(await user.choicesOf('template'), ['aws', 'local', 'metal']);
  await user.choose('platform', 'base');
  assert.deepEqual(await user.choicesOf('platformVersion'), ['1.10.0', '1.10.0-rc.1', '1.9.0']);
}));

test('each mistake is shown beside its field, and nothing is saved', () => dashboard.visit(FORM, makeWorld(), async(user) => {
  await user.fill('name', 'Shop EU');
  await user.choose('template', 'aws');
  await user.fill('kubernetesVersion', '1.30');
  await user.fill('nodePools.0.replicas', '1e3');
  await user.click('Add pool');
  await user.fill('nodePools.1.name', 'general');
  await user.choose('platform', 'base');
  await user.fill('values', 'a: 1\na: 2');
  await user.click('Create');

  for (const [name, message] of Object.entries({
    name: /lowercase/,
    kubernetesVersion: /full version/,
    'variables.AWS_REGION': /needs a value/,
    variablesFrom: /holds AWS_CREDENTIALS/,
    'nodePools.0.replicas': /whole number/,
    'nodePools.1.name': /Another pool/,
    bundle: /Choose one/,
    values: /Line 2: duplicated/,
  })) {
    assert.match(await user.errorOf(name), message);
  }
  await user.screenshot('errors');
  assert.equal(await user.field('name').locator('input:focus').count(), 1, 'the first mistake has the focus');
  assert.equal(await user.page.evaluate(() => window.world.saved.length), 0);
}));

test('variables and values are saved as typed', () => dashboard.visit(FORM, makeWorld(), async(user) => {
  await fillLeast(user);
  const typed = ['1.30', 'yes', 'on', 'n', 'null', '0123', '1e3', '123456789012', '9007199254740993', ' "a"\n---\n'];
  for (const [i, value] of typed.entries()) {
    await user.click('Add control plane variable');
    await user.fill(`controlPlaneVariables.${ i }.key`, `V${ i }`);
    await user.fill(`controlPlaneVariables.${ i }.value`, value);
  }
  await user.choose('platform', 'base');
  await user.choose('bundle', 'full');
  await user.fill('values', '  big: 9007199254740993\n  pem: |\n    line\n');

  const config = (await user.save('Create')).slipwayEngineConfig;
  assert.deepEqual(Object.values(JSON.parse(config.controlPlaneVariables)), typed);
  assert.match(config.values, /big: 9007199254740993/);
  assert.equal(load(config.values.trim()).pem, 'line\n', 'Rancher trims the option');
  assert.equal(config.values, config.values.trim());
}));

test('Enter starts a new line of values', () => dashboard.visit(FORM, makeWorld(), async(user) => {
  await user.choose('platform', 'base');
  await user.field('values').locator('textarea').pressSequentially('a: 1\nb: 2');
  assert.equal(await user.valueOf('values'), 'a: 1\nb: 2');
}));

test('removing a pool leaves the others as they were', () => dashboard.visit(FORM, makeWorld(), async(user) => {
  await fillLeast(user);
  await user.click('Add pool');
  await user.fill('nodePools.1.name', 'second');
  await user.click('Remove pool');
  await user.fill('nodePools.0.replicas', '0');
  assert.equal((await user.save('Create')).slipwayEngineConfig.nodePools, '[{"name":"second","replicas":0}]');
}));

test('a refusal by Rancher is shown, and the input stays', () => {
  const world = { ...makeWorld(), refusal: { status: 422, fieldName: 'name', message: 'is already in use' } };
  return dashboard.visit(FORM, world, async(user) => {
    await fillLeast(user);
    await user.click('Create');
    assert.match(await user.page.getByRole('alert').innerText(), /name: is already in use/);
    assert.equal(await user.valueOf('name'), 'shop');
  });
});

test('a user who may not see templates is told what to ask for', () => {
  const world = makeWorld();
  delete world.resources['slipway.dev.clustertemplate'];
  return dashboard.visit(FORM, world, async(user) => {
    assert.match(await user.page.getByRole('alert').innerText(), /cannot list slipway.dev.clustertemplate.*"Use Slipway"/);
  });
});

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { CLUSTERS, startDashboard } from './dashboard.mjs';
import { add, handwritten, makeWorld } from './world.mjs';

const FORM = `${ CLUSTERS }/create?type=slipway`;
const EDIT = '/slipway/clusters/c-abcde/edit';
const dashboard = await startDashboard();
after(() => dashboard.close());

const running = { kubernetesVersion: 'v1.34.3', template: { name: 'aws', version: '1.0.0' }, platform: { name: 'base', version: '1.9.0' } };

function withChannels(world) {
  const channel = (namespace, name, versions) => ({ metadata: { namespace, name }, status: { current: versions && { versions } } });
  world.resources['slipway.dev.channel'].push(
    channel('rancher-clusters', 'prod', { kubernetesVersion: 'v1.34.5', template: { name: 'local', version: '1.0.0' }, platform: { name: 'demo', version: '1.0.0' } }),
    channel('slipway-system', 'stable', { kubernetesVersion: 'v1.34.5', platform: { name: 'base', version: '1.10.0' } }),
    channel('rancher-clusters', 'unborn'),
    channel('lab', 'elsewhere', { kubernetesVersion: 'v1.34.5' }),
  );
  return world;
}

test('a new cluster on a channel shows its versions and saves none', () => dashboard.visit(FORM, withChannels(makeWorld()), async(user) => {
  await user.fill('name', 'shop');
  assert.deepEqual(await user.choicesOf('channel'), ['prod', 'slipway-system/stable', 'None: choose the versions below']);
  await user.choose('channel', 'prod');
  assert.equal(await user.valueOf('kubernetesVersion'), 'v1.34.5');
  assert.ok(await user.field('kubernetesVersion').locator('input').isDisabled());
  await user.fill('values', 'domain: a');
  await user.screenshot('channel');

  const config = (await user.save('Create')).slipwayEngineConfig;
  assert.deepEqual(config, {
    driverName: 'kd-abcde', revision: config.revision, namespace: 'rancher-clusters', channel: 'prod', template: 'local', templateVersion: '',
    nodePools: '[{"name":"general","replicas":2}]', bundle: 'full', values: 'domain: a',
  });
}));

test('a channel of another namespace is not saved', () => dashboard.visit(FORM, withChannels(makeWorld()), async(user) => {
  await user.choose('channel', 'prod');
  await user.choose('namespace', 'lab');
  await user.click('Create');
  assert.match(await user.errorOf('channel'), /Choose a channel that this namespace may use/);
}));

test('a cluster joins a channel with the versions and values that it has', () => {
  const world = add(withChannels(makeWorld(handwritten)), 'workloadcluster', { status: { running } });
  return dashboard.visit(EDIT, world, async(user) => {
    await user.choose('channel', 'slipway-system/stable');
    assert.equal(await user.valueOf('kubernetesVersion'), 'v1.34.3');

    const config = (await user.save('Save')).slipwayEngineConfig;
    assert.deepEqual(config, {
      ...handwritten, revision: config.revision, channel: 'stable', channelNamespace: 'slipway-system', kubernetesVersion: '', platform: '', platformVersion: '',
    });
  });
});

test('a cluster leaves a channel with the versions that it has', () => {
  const following = { ...handwritten, channel: 'stable', channelNamespace: 'slipway-system', kubernetesVersion: '', platform: '', platformVersion: '' };
  const world = add(withChannels(makeWorld(following)), 'workloadcluster', { spec: { assigned: { to: running, overrides: {} } }, status: { running } });
  return dashboard.visit(EDIT, world, async(user) => {
    await user.choose('channel', 'None: choose the versions below');
    assert.deepEqual((await user.review()).slice(-1), ['The cluster leaves channel slipway-system/stable, and loses the values that it has from there.']);
    await user.click('Apply changes');
    await user.page.getByRole('heading', { name: 'Clusters' }).waitFor();

    const config = JSON.parse(await user.page.evaluate(() => JSON.stringify(window.world.saved.at(-1).slipwayEngineConfig)));
    assert.deepEqual(config, { ...handwritten, revision: config.revision, channel: '', channelNamespace: '' });
  });
});

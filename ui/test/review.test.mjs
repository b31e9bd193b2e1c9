import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { startDashboard } from './dashboard.mjs';
import { add, handwritten, makeWorld } from './world.mjs';

const EDIT = '/slipway/clusters/c-abcde/edit';
const dashboard = await startDashboard();
after(() => dashboard.close());

const saved = (user) => user.page.evaluate(() => window.world.saved.length);
const threePools = { ...handwritten, bundle: 'full', nodePools: '[{name: a, replicas: 2}, {name: b, replicas: 3}, {name: c, replicas: 1}]' };

test('an edit is saved only after its review, which has what is deleted first', () => dashboard.visit(EDIT, makeWorld(threePools), async(user) => {
  await user.page.getByRole('button', { name: 'Remove pool' }).first().dblclick();
  await user.fill('nodePools.1.replicas', '4');
  await user.fill('variables.MACHINE_REVISION', '2');
  await user.choose('disable', 'ingress');
  await user.field('platform').locator('.labeled-select').click();
  await user.page.keyboard.press('Backspace');
  await user.page.keyboard.press('Escape');

  assert.deepEqual(await user.review(), [
    'Deleted', 'Pool a is deleted, with its 2 machines.', 'Step ingress is removed.',
    'Machines replaced', 'The variable MACHINE_REVISION goes from none to 2, which replaces every machine.',
    'Changed', 'Pool c goes from 1 to 4 machines.',
  ]);
  await user.screenshot('review');
  await user.click('Back to the form');
  assert.equal(await saved(user), 0);
  const config = (await user.save('Save')).slipwayEngineConfig;
  assert.deepEqual([config.nodePools, config.platform], ['[{"name":"b","replicas":3},{"name":"c","replicas":4}]', 'base']);
}));

const base = (version) => ({ name: 'base', version });

test('after a rollout the form shows what runs, and leaves it', () => {
  const [overrides, to] = [{ platform: base('1.9.0'), kubernetesVersion: 'v1.34.3' }, { platform: base('1.11.0'), kubernetesVersion: 'v1.35.1' }];
  const world = add(add(makeWorld(handwritten), 'workloadcluster', { spec: { assigned: { to, overrides } }, status: { running: to } }), 'platform', { ...base('1.11.0'), bundles: ['full'] });
  return dashboard.visit(EDIT, world, async(user) => {
    assert.equal(await user.valueOf('kubernetesVersion'), 'v1.35.1');
    assert.match(await user.textOf('platformVersion'), /1\.11\.0.*The cluster runs 1\.11\.0/s);
    for (const [version, message] of [['1.10.0', /runs 1\.11\.0\. To go back, allow Downgrade/], ['1.9.0', /has moved the cluster from this version/]]) {
      await user.choose('platformVersion', version);
      await user.click('Save');
      assert.match(await user.errorOf('platformVersion'), message);
    }
    for (const [platform, message] of [['None', /allow EmptyBundle/], ['demo', /cannot move to another platform/]]) {
      await user.choose('platform', platform);
      assert.match(await user.errorOf('platform'), message);
    }
    await user.choose('platform', 'base');
    await user.choose('platformVersion', '1.11.0');
    const config = (await user.save('Save')).slipwayEngineConfig;
    assert.deepEqual(config, { ...handwritten, revision: config.revision });
  });
});

test('an edit checks only what it changes', () => {
  const config = { ...handwritten, platformVersion: '0.1.0', templateVersion: '0.1.0' };
  delete config.namespace;
  const world = makeWorld(config);
  world.clusters['c-abcde'].name = 'Shop EU';
  return dashboard.visit(EDIT, world, async(user) => {
    await user.fill('nodePools.0.replicas', '3');
    const { name, slipwayEngineConfig: { nodePools, revision, ...rest } } = await user.save('Save');
    assert.deepEqual([name, JSON.parse(nodePools)[0].replicas], ['Shop EU', 3]);
    assert.deepEqual({ ...rest, nodePools, revision }, { ...config, nodePools, revision });
  });
});

test('two people who edit at once do not undo each other', () => dashboard.visit(EDIT, makeWorld(handwritten), async(user) => {
  const saveMeanwhile = (options) => user.page.evaluate((theirs) => Object.assign(window.world.clusters['c-abcde'].slipwayEngineConfig, theirs), options);
  await user.fill('nodePools.0.replicas', '5');
  await saveMeanwhile({ nodePools: '[]', values: 'theirs: true' });
  await user.review();
  await user.click('Apply changes');
  assert.match(await user.page.getByRole('alert').innerText(), /Someone else has changed nodePools since/);
  assert.equal(await saved(user), 0);

  await saveMeanwhile({ nodePools: handwritten.nodePools });
  const { values, nodePools } = (await user.save('Save')).slipwayEngineConfig;
  assert.deepEqual([values, JSON.parse(nodePools)[0].replicas], ['theirs: true', 5]);
}));

// TestTheEngineAgreesWithTheForm, in internal/entry/rancher/options, gives the same inputs to the engine.
const inputs = JSON.parse(readFileSync(new URL('inputs.json', import.meta.url)));

test('the form refuses what the engine refuses, beside its field', () => {
  const { config, kubernetes } = inputs;
  const platform = { name: config.platform, version: config.platformVersion };
  const world = add(makeWorld({ ...config, driverName: 'kd-abcde' }), 'clustertemplate', { name: config.template, version: config.templateVersion });
  add(world, 'platform', { ...platform, bundles: ['full'], kubernetes, steps: ['extra', 'other'].map((name) => ({ bundle: 'full', name, optional: true })) });
  add(world, 'workloadcluster', { status: { running: { kubernetesVersion: config.kubernetesVersion, platform } } });
  return dashboard.visit(EDIT, world, async(user) => {
    for (const { field, typed, refused } of inputs.edits) {
      const isList = field === 'disable';
      const before = isList || await user.valueOf(field);
      await (isList ? user.type(field, typed) : user.fill(field, typed));
      await user.page.getByRole('heading', { level: 1 }).click();
      assert.equal(await user.field(field).getByRole('alert').count(), Number(!!refused), `${ field }: ${ typed }`);
      if (!isList) {
        await user.fill(field, before);
      }
    }
  });
});

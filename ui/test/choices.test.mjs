import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { CLUSTERS, startDashboard } from './dashboard.mjs';
import { add, handwritten, makeWorld } from './world.mjs';

const FORM = `${ CLUSTERS }/create?type=slipway`;
const EDIT = '/slipway/clusters/c-abcde/edit';
const dashboard = await startDashboard();
after(() => dashboard.close());

async function addPair(user, noun, path, key, value) {
  await user.page.locator(`[data-list="${ path }"]`).getByRole('button', { name: `Add ${ noun }` }).click();
  await user.fill(`${ path }.0.key`, key);
  await user.fill(`${ path }.0.value`, value);
}

async function chooseAWS(user) {
  await user.fill('name', 'shop');
  await user.choose('template', 'aws');
  await user.fill('kubernetesVersion', 'v1.34.3');
  await user.page.getByText('Labels, taints and variables').click();
}

test('what belonged to another template or platform is not saved', () => dashboard.visit(FORM, makeWorld(), async(user) => {
  await chooseAWS(user);
  await user.fill('variables.AWS_REGION', 'eu-west-1');
  await addPair(user, 'pool variable', 'nodePools.0.variables', 'AWS_NODE_MACHINE_TYPE', 'large');
  await addPair(user, 'control plane variable', 'controlPlaneVariables', 'AWS_NODE_MACHINE_TYPE', 'small');
  assert.deepEqual(await user.choicesOf('nodePools.0.from'), ['Default', 'md-0', 'gpu']);
  await user.choose('nodePools.0.from', 'gpu');
  await user.choose('platform', 'base');
  assert.match(await user.textOf('bundle'), /Bundle\s*\*/);
  await user.choose('bundle', 'full');
  await user.fill('values', 'domain: a');
  await user.fill('valuesFrom', 'passwords');
  assert.deepEqual(await user.choicesOf('disable'), ['ingress']);
  await user.choose('enable', 'monitoring');
  await user.choose('template', 'local');
  await user.choose('platform', 'demo');

  const config = (await user.save('Create')).slipwayEngineConfig;
  assert.deepEqual(config, {
    driverName: 'kd-abcde', revision: config.revision, namespace: 'rancher-clusters', template: 'local', templateVersion: '1.0.0', kubernetesVersion: 'v1.34.3',
    nodePools: '[{"name":"general","replicas":2}]', platform: 'demo', platformVersion: '1.0.0', bundle: 'full',
  });
}));

test('a step or a kind of worker that is not listed can be typed, and is flagged', () => dashboard.visit(EDIT, makeWorld({ ...handwritten, bundle: 'full' }), async(user) => {
  await user.type('enable', 'rare');
  await user.type('nodePools.0.from', 'big');
  assert.match(await user.textOf('enable'), /lists no step rare/);
  assert.match(await user.textOf('nodePools.0.from'), /no such kind of worker/);
  const config = (await user.save('Save')).slipwayEngineConfig;
  assert.deepEqual([config.enable, JSON.parse(config.nodePools)[0].from], [['rare'], 'big']);
}));

test('another platform takes the overrides and the adopted version with it', () => dashboard.visit(EDIT, makeWorld({ ...handwritten, adoptedVersion: '1.0.0' }), async(user) => {
  assert.match(await user.valueOf('overrides'), /4\.15\.2/);
  await user.choose('platform', 'demo');
  const { overrides, adoptedVersion, values } = (await user.save('Save')).slipwayEngineConfig;
  assert.deepEqual([overrides, adoptedVersion, values], ['', '', '']);
}));

const newerAWS = { name: 'aws', version: '1.1.0', variables: [{ name: 'AWS_ZONE' }] };
const detailed = {
  ...handwritten, bundle: 'minimal', enable: ['monitoring'], variables: '{AWS_REGION: eu-west-1, MACHINE_REVISION: "7"}',
  nodePools: '[{name: general, replicas: 2, from: gpu, variables: {AWS_NODE_MACHINE_TYPE: large}}]',
};

test('choosing another and then the original again changes nothing', () => dashboard.visit(EDIT, add(makeWorld(detailed), 'clustertemplate', newerAWS), async(user) => {
  for (const [field, choice] of [['template', 'local'], ['platform', 'demo'], ['platform', 'None'], ['template', 'aws'], ['platform', 'base']]) {
    await user.choose(field, choice);
  }
  const config = (await user.save('Save')).slipwayEngineConfig;
  assert.deepEqual(config, { ...detailed, revision: config.revision });
}));

test("a template's new version keeps every variable, and shows those that it lacks", () => dashboard.visit(EDIT, add(makeWorld(detailed), 'clustertemplate', newerAWS), async(user) => {
  await user.choose('templateVersion', '1.1.0');
  assert.equal(await user.valueOf('variables.MACHINE_REVISION'), '7');
  assert.match(await user.textOf('variables.AWS_REGION'), /no such variable/);
  assert.match(await user.textOf('nodePools.0.variables.0.key'), /no such variable/);
  const config = (await user.save('Save')).slipwayEngineConfig;
  assert.deepEqual(config, { ...detailed, templateVersion: '1.1.0', revision: config.revision });
}));

test('a required variable is named until every pool or a Secret has it', () => dashboard.visit(FORM, makeWorld(), async(user) => {
  await chooseAWS(user);
  await addPair(user, 'pool variable', 'nodePools.0.variables', 'AWS_REGION', 'eu-west-1');
  assert.match(await user.textOf('variablesFrom'), /must hold AWS_CREDENTIALS\./);
  await user.click('Add pool');
  await user.fill('nodePools.1.name', 'second');
  await user.click('Create');
  assert.match(await user.errorOf('variables.AWS_REGION'), /here or on every pool/);

  await user.fill('variablesFrom', 'cloud');
  assert.match(await user.textOf('variables.AWS_REGION'), /a Secret with variables must hold it/);
  assert.match(await user.textOf('variablesFrom'), /must hold AWS_REGION, AWS_CREDENTIALS\./);
}));

test('Enter puts no line break in a variable, and white space does not fill one', () => dashboard.visit(FORM, makeWorld(), async(user) => {
  await chooseAWS(user);
  await user.field('variables.AWS_NODE_MACHINE_TYPE').locator('textarea').pressSequentially('large\n');
  assert.equal(await user.valueOf('variables.AWS_NODE_MACHINE_TYPE'), 'large');
  await user.page.keyboard.press('Shift+Enter');
  assert.equal(await user.valueOf('variables.AWS_NODE_MACHINE_TYPE'), 'large\n');
  await user.fill('variables.AWS_REGION', '\n');
  await user.click('Create');
  assert.match(await user.errorOf('variables.AWS_REGION'), /needs a value/);
}));

for (const [advice, keep] of [[/No template is published\. Ask an administrator/, []], [/offered to the namespace rancher-clusters\. Choose another/, ['metal']]]) {
  test(`with no template to use, the page says ${ advice }`, () => {
    const world = makeWorld();
    world.resources['slipway.dev.clustertemplate'] = world.resources['slipway.dev.clustertemplate'].filter(({ spec }) => keep.includes(spec.name));
    return dashboard.visit(FORM, world, ({ page }) => page.getByText(advice).waitFor());
  });
}

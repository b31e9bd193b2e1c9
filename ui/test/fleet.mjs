// Drives "slipway dashboard" during real rollouts. TestTheDashboardShowsAndSteersAFleet starts the clusters, the operator and
// Prometheus, and runs this. If $SLIPWAY_SCREENSHOTS names a folder, it gets a picture of each view at both widths.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import path from 'node:path';
import { startBrowser } from './dashboard.mjs';
import { serve } from './fleet-page.mjs';

const { slipway, shard, secrets, waitingCluster, admin, team, guest } = JSON.parse(process.argv[2]);
const run = (program, args, input) => execFileSync(program, ['--kubeconfig', admin, '-n', 'retail', ...args], { input, encoding: 'utf8' });
const get = (what, field) => run('kubectl', ['get', what, `--output=jsonpath={${ field }}`]);
const apply = (kind, name, labels, spec) => run('kubectl', ['apply', '--filename=-'], JSON.stringify({
  apiVersion: 'slipway.dev/v1alpha1', kind, metadata: { name, labels: { 'slipway.dev/shard': shard, ...labels } }, spec,
}));
const existing = (i) => ({ existing: { kubeconfigSecret: { name: secrets[i] } }, deletionPolicy: 'Delete' });
const pinned = { name: 'shop', version: '1.0.0' };
const staging = (version, values) => apply('Channel', 'staging', {}, {
  platform: { name: 'shop', version, values },
  strategy: {
    stages: [{ name: 'canary', selector: { matchLabels: { region: 'eu' } }, soak: '4s' }, { name: 'rest', soak: '2s', approval: true }],
    checks: [
      { name: 'errors', prometheus: { secretRef: { name: 'prometheus' }, query: 'shop_error_ratio{cluster="${cluster}"}', max: 0.01 } },
      { name: 'namespace', object: { apiVersion: 'v1', kind: 'Namespace', name: 'default' }, expression: 'self.status.phase == "Active"' },
    ],
  },
});

const browser = await startBrowser();
const faults = [];
let page;

async function open(url) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 } });
  page = await context.newPage();
  page.setDefaultTimeout(120_000);
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('dialog', (dialog) => faults.push(`an alert: ${ dialog.message() }`));
  page.on('console', (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  page.on('request', (request) => new URL(request.url()).origin === new URL(url).origin || faults.push(`a request to ${ request.url() }`));
  await page.goto(url);
}

const sees = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const click = (name) => page.getByRole('link', { name, exact: true }).first().click();
const listed = (...names) => page.waitForFunction((want) => [...document.querySelectorAll('#clusters th a')].map((a) => a.text).join() === want, names.join());

/** Checks that a view fits both widths and shows no secret. */
async function look(name) {
  assert.doesNotMatch(await page.content(), /from-a-secret|hunter2/, name);
  for (const [width, height, colorScheme] of [[375, 720, 'dark'], [375, 720, 'light'], [1280, 800, 'dark'], [1280, 800, 'light']]) {
    await page.setViewportSize({ width, height });
    await page.emulateMedia({ colorScheme });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, `${ name } must not scroll sideways`);
    if (process.env.SLIPWAY_SCREENSHOTS) {
      const fullPage = !await page.locator('dialog').count();
      await page.screenshot({ path: path.join(process.env.SLIPWAY_SCREENSHOTS, `${ name }-${ width }-${ colorScheme }.png`), fullPage });
    }
  }
}

async function confirm(label, effect) {
  await click(label);
  await sees('dialog', effect);
  await page.getByRole('button', { name: label }).click();
  await page.locator('dialog').waitFor({ state: 'detached' });
}

const dashboard = await serve(slipway, admin, '--namespace', 'retail');
const steps = {
  async 'an empty fleet says what to do, and the token leaves the URL'() {
    await open(dashboard.url);
    await sees('main', 'slipway new shop');
    assert.equal(page.url(), `${ dashboard.origin }/`);
    await look('empty');
  },

  async 'clusters appear by themselves, those that need attention first'() {
    staging('1.0.0', { replicas: 2, database: { password: 'hunter2-old' } });
    apply('Channel', 'prod', {}, { follows: { channel: 'staging', after: '0s', approval: true }, strategy: { stages: [{ name: 'first', upTo: 1 }, { name: 'rest' }] } });
    apply('WorkloadCluster', 'staging-eu', { env: 'staging', region: 'eu' }, { ...existing(0), channel: { name: 'staging' }, platform: { valuesFrom: [{ secretRef: { name: 'values' } }] } });
    apply('WorkloadCluster', 'staging-us', { env: 'staging', region: 'us' }, { ...existing(1), channel: { name: 'staging' } });
    apply('WorkloadCluster', 'prod-eu', { env: 'prod', region: 'eu' }, { ...existing(2), channel: { name: 'prod' } });
    apply('WorkloadCluster', 'analytics', { env: 'dev', waits: 'storage' }, { ...existing(3), platform: pinned });
    apply('WorkloadCluster', 'checkout', { env: 'dev', fails: 'database' }, { ...existing(4), platform: pinned });
    apply('WorkloadCluster', 'prod-us', { env: 'prod', region: 'us' }, { ...existing(5), channel: { name: 'prod' }, platform: pinned });
    apply('WorkloadCluster', 'store-17', { env: 'edge' }, { existing: { agent: {} }, deletionPolicy: 'Delete', platform: pinned });
    apply('WorkloadCluster', 'search', { env: 'dev' }, {
      template: { name: 'local-hosted', version: '1.0.0' }, kubernetesVersion: 'v1.34.3', nodePools: [{ name: 'general', replicas: 2 }], deletionPolicy: 'Delete',
      platform: { name: 'shop', version: '1.1.0' },
    });
    await sees('#attention li:nth-child(1)', /Failed\s+checkout.*\s+database: /);
    await sees('#attention', /Unreachable\s+store-17.*\s+no agent has joined/);
  },

  async 'a cluster shows its root cause, and its graph fills in'() {
    await click('checkout');
    await sees('#causes', 'database: ');
    await sees('.step.warn', 'app: Blocked, after database ingress');
    await sees('#conditions li', /PlatformReady\s*Failed/);
    await look('cluster-failed');
    await page.goBack();
    await click('analytics');
    await sees('.step', 'storage: Running');
    await sees('.step', 'ingress: Ready');
    await sees('.step', 'database: Pending');
    assert.ok((await page.locator('#edges path').getAttribute('d')).split('M').length > 8);
    await look('cluster-running');
    execFileSync('kubectl', ['--kubeconfig', waitingCluster, 'patch', 'configmap', 'storage-1.0.0', '-n', 'default', '--patch={"data": {"go": ""}}']);
    await sees('.step', 'app: Ready');
    await sees('#history', /First.*\s*Succeeded/);
    await page.goto(`${ dashboard.origin }/clusters/retail/search`);
    await sees('#pools li', /general.*\s*2 of 2 ready/);
    await look('cluster-pools');
  },

  async 'a followed revision is approved, by keyboard'() {
    await click('Channels');
    await click('prod');
    const approve = page.getByRole('link', { name: 'Approve revision' });
    await approve.focus();
    await page.keyboard.press('Enter');
    await sees('dialog', 'A rollout will take 2 clusters to platform shop 1.0.0');
    await page.keyboard.press('Escape');
    await page.waitForFunction(() => document.activeElement.text === 'Approve revision');
    assert.equal(get('channel/prod', '.spec.approved'), '');
    await page.keyboard.press('Enter');
    await sees('dialog[open]');
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await sees('#members', '2 of 2');
  },

  async 'a rollout shows its stages, values and changes, and is paused, resumed and approved'() {
    staging('1.1.0', { replicas: 3, database: { password: 'hunter2-new' } });
    await click('staging');
    await sees('#checks li', /staging-eu\s+0\.002\s*Passed/);
    await sees('#checks', 'at most 0.01');
    await sees('#message', 'stage rest waits');
    await sees('#stages > li:nth-child(1)', /Passed[^]*staging-eu: Done/);
    await sees('#stages > li:nth-child(2)', /Awaiting approval[^]*staging-us: Pending/);
    for (const change of [/platform.version\s+1.0.0 → 1.1.0/, /values.replicas\s+2 → 3/, /password\s+changes \(hidden\)/, /chart local.storefront\s+4.0.0 → 4.1.0/]) {
      await sees('#changes li', change);
    }
    await look('channel');
    await confirm('Pause channel', 'no other rollout starts');
    await sees('h1', 'Paused');
    await confirm('Resume channel', 'The rollout goes on');
    await sees('h1', 'Awaiting approval');
    await page.locator('#latest').click();
    await confirm('Pause', 'No further cluster will move');
    await sees('h1', 'Paused');
    await confirm('Resume', '1 cluster can still move');
    await click('Approve stage rest');
    await sees('dialog', '1 cluster will move to platform shop 1.1.0');
    await look('confirm');
    const confirmation = page.url();
    await page.getByRole('button', { name: 'Approve stage rest' }).click();
    await sees('h1', 'Succeeded');
    await sees('#stages', 'approved by ');
    await page.goto(confirmation);
    await sees('dialog', 'That cannot be done now');
    assert.equal(await page.locator('#confirm').count(), 0);
  },

  async 'a bad version fails its check, and goes back'() {
    await page.goto(`${ dashboard.origin }/channels/retail/prod`);
    await sees('#offered', /1.0.0 → 1.1.0/);
    await look('channel-offered');
    await confirm('Approve revision', 'platform shop 1.1.0');
    await sees('.facts', 'platform shop 1.1.0');
    staging('1.2.0', { replicas: 3 });
    await click('staging');
    await sees('h1', 'Rolled back');
    await page.locator('#latest').click();
    await sees('#checks li', /staging-eu\s+0\.034\s*Failed/);
    await sees('#stages > li:nth-child(1)', /staging-eu: Rolled back/);
    await sees('#stages > li:nth-child(2)', 'Not reached');
    await look('rollout-rolled-back');
    await click('staging-eu');
    await sees('#history li:first-child', /platform.version\s+1.2.0 → 1.1.0/);
    await look('cluster-history');
  },

  async 'an abort takes the clusters back, or leaves them'() {
    await page.goto(`${ dashboard.origin }/channels/retail/staging`);
    for (const [replicas, label, effect, version] of [[4, 'Abort and roll back', '1 cluster that it has changed will go back', '1.1.0'], [5, 'Abort', 'Nothing is rolled back', '1.3.0']]) {
      staging('1.3.0', { replicas });
      await sees('h1', 'Awaiting approval');
      await confirm(label, effect);
      await sees('h1', 'Aborted');
      assert.equal(get('workloadcluster/staging-eu', '.status.running.platform.version'), version);
    }
    staging('1.3.0', { replicas: 6 });
    await sees('h1', 'Awaiting approval');
    await click('Rollouts');
    await sees('.summaries li:first-child', 'Awaiting approval');
    await look('rollouts');
    await click('Channels');
    await sees('.summaries', 'follows staging');
    await look('channels');
  },

  async 'the fleet is filtered and grouped, and each view has a URL'() {
    run(slipway, ['hold', 'analytics', 'ingress', '--reason', 'waiting for a new certificate']);
    await click('Fleet');
    await sees('#attention', /Held\s+analytics.*\s+ingress is on hold: waiting/);
    await sees('#attention', /Behind\s+prod-us.*\s+channel prod is at platform shop 1.1.0/);
    await page.getByLabel('Group by').selectOption('label:env');
    await sees('#versions li', /prod\s+2 clusters[^]*shop 1.1.0 × 1\s*shop 1.0.0 × 1/);
    await page.locator('h1').click();
    await look('fleet');
    await page.keyboard.press('/');
    await page.keyboard.type('prod', { delay: 400 });
    await listed('prod-us', 'prod-eu');
    await page.keyboard.press('Tab');
    await page.keyboard.type('region in (');
    await sees('[role=alert]', 'not a selector');
    await page.keyboard.type('eu)');
    await listed('prod-eu');
    await page.reload();
    await listed('prod-eu');
    assert.equal(await page.getByLabel('Labels').inputValue(), 'region in (eu)');
    await click('Fleet');
    await page.waitForFunction(() => document.getElementById('labels').value === '');
    await page.locator('#tile-Behind').click();
    await listed('prod-us');
    await page.goBack();
    await click('shop 1.3.0');
    await listed('staging-eu');
  },

  async 'text stays text, on the page and in the export'() {
    const reason = '=1+1;@x <img src=x onerror=alert(1)> café';
    run(slipway, ['hold', 'analytics', 'ingress', '--reason', reason]);
    await page.goto(`${ dashboard.origin }/?labels=env%3Ddev`);
    await sees('#attention', reason);
    const [download] = await Promise.all([page.waitForEvent('download'), page.getByRole('button', { name: 'Export CSV' }).click()]);
    const lines = readFileSync(await download.path(), 'utf8').trim().split('\r\n');
    assert.deepEqual(lines.map((line) => line.split(',')[1]), ['name', 'checkout', 'analytics', 'search']);
    assert.match(lines[2], /=1\+1;'@x <img.*café/);
  },

  async 'a team sees its own namespace, and a guest is told what to ask for'() {
    const theirs = readFileSync(team, 'utf8').replace('    cluster: admin\n', '$&    namespace: retail\n');
    writeFileSync(team, theirs);
    const own = await serve(slipway, team);
    await open(own.url);
    await sees('header', 'namespace retail');
    await click('search');
    await sees('#history', 'You may not read it');
    await sees('#pools', /general\s*2 wanted/);
    await sees('.step', 'app: Ready');
    await page.goto(`${ own.origin }/channels/retail/staging`);
    await sees('.controls', 'Approve stage rest');
    await sees('#checks li', '0.002');

    const none = await serve(slipway, guest, '--namespace', 'retail');
    await open(`${ none.origin }/channels/retail/staging${ new URL(none.url).hash }`);
    await sees('main', 'You may not list channels in namespace retail');
    await look('no-rights');
    run('kubectl', ['create', 'rolebinding', 'guest', '--clusterrole=slipway-viewer', '--serviceaccount=retail:guest']);
    await sees('.controls', 'You may look, but not steer');
    assert.equal(await page.locator('.controls a').count(), 0);
    run('kubectl', ['delete', 'rolebinding', 'guest']);
    await sees('main', 'You may not list');
    await open(none.origin);
    await sees('#problem', 'Open the URL');
    [own, none].forEach((server) => server.stop());
  },

  async 'a lost connection is never shown as live'() {
    const config = readFileSync(team, 'utf8');
    const port = config.match(/127\.0\.0\.1:(\d+)/)[1];
    const sockets = [];
    const link = createServer((near) => {
      const far = connect(port, '127.0.0.1');
      sockets.push(near, far);
      [near, far].forEach((socket) => socket.on('error', () => socket.destroy()));
      near.pipe(far).pipe(near);
    });
    await once(link.listen(0, '127.0.0.1'), 'listening');
    writeFileSync(team, config.replace(`:${ port }`, `:${ link.address().port }`));
    const through = await serve(slipway, team);
    await open(`${ through.origin }/channels/retail/staging${ new URL(through.url).hash }`);
    await sees('.controls', 'Approve stage rest');
    await sees('.live');
    sockets.forEach((socket) => socket.unpipe());
    await sees('.notice', 'Not live: the admin cluster does not answer');
    assert.ok(!await page.locator('.live').isVisible() && !await page.locator('.controls a').count());
    await look('not-live');
    run('kubectl', ['patch', 'channel', 'staging', '--type=merge', '--patch={"spec": {"paused": true}}']);
    sockets.forEach((socket) => socket.destroy());
    await sees('.live');
    await sees('.controls', 'Resume channel');
    through.stop();
    await sees('#problem', 'the dashboard does not answer');
    assert.ok(!await page.locator('.live').isVisible() && !await page.locator('.controls').isVisible());
  },
};

for (const [name, step] of Object.entries(steps)) {
  console.log(name);
  await step().catch(async(error) => {
    console.log(await page.locator('body').innerText());
    throw error;
  });
  assert.deepEqual(faults, []);
}
await browser.close();
process.exit();

// The browser's half of TestSlipwayInRancher in test/rancher: one part of a standard user's journey through Rancher's own
// dashboard, which Rancher's own server serves. It saves a screenshot of each state, and one of a failure.
import assert from 'node:assert/strict';
import path from 'node:path';
import { CLUSTERS, startBrowser, userOf } from './dashboard.mjs';

const [part, server, password] = process.argv.slice(2);
const NAME = 'shop-eu';

const browser = await startBrowser();
const page = await browser.newPage({ ignoreHTTPSErrors: true, viewport: { width: 1280, height: 800 } });
page.setDefaultTimeout(240_000);
const user = userOf(page);
const row = page.getByRole('row').filter({ hasText: NAME });
const tab = page.locator('.slipway-progress');
const screenshot = (name) => page.screenshot({ path: path.join(import.meta.dirname, '../dist-pkg/screenshots', `rancher-${ name }.png`), animations: 'disabled' });

async function openList() {
  await page.goto(`${ server }/dashboard${ CLUSTERS }`);
}

async function signIn() {
  await openList();
  await page.getByTestId('local-login-username').fill('ada');
  await page.getByTestId('local-login-password').locator('input').fill(password);
  await page.getByTestId('login-submit').click();
  await page.waitForURL((url) => !url.pathname.includes('/auth/'));
  await openList();
}

async function openCluster() {
  await row.getByRole('link', { name: NAME }).click();
  await page.getByRole('tab', { name: 'Slipway' }).click();
}

/** Waits until the list of clusters says something, and then the cluster's own page. */
async function shown(name, inList, inTab = inList) {
  await page.getByRole('table').getByText(inList).first().waitFor();
  await screenshot(`${ name }-list`);
  await openCluster();
  await tab.getByText(inTab).first().waitFor();
  await screenshot(name);
}

async function chooseInMenu(action) {
  await row.getByRole('button').last().click();
  await page.getByRole('menuitem', { name: action }).click();
}

async function setPullSecret(name) {
  await page.getByText('Pull secrets, registration').click();
  await user.fill('imagePullSecrets', name);
}

async function applyEdit() {
  await user.click('Save');
  await user.click('Apply changes');
}

const parts = {
  async create() {
    await page.getByRole('link', { name: 'Create' }).click();
    await page.getByText('Slipway', { exact: true }).waitFor();
    await screenshot('tile');
    await page.getByText('Slipway', { exact: true }).click();
    await user.fill('name', NAME);
    assert.equal((await user.choicesOf('channel'))[0], 'slipway-system/stable');
    await user.choose('template', 'local-hosted');
    await user.fill('kubernetesVersion', 'v1.34.3');
    await user.choose('platform', 'base');
    await user.fill('values', 'needs: licences');
    await page.setViewportSize({ width: 1280, height: 1150 });
    await screenshot('form');
    await page.setViewportSize({ width: 1280, height: 800 });
    await setPullSecret('registry');
    await user.click('Create');

    await shown('refused-create', /cannot make this cluster.*registry does not exist or is not shared/);
    await user.click('Edit with Slipway');
    await setPullSecret('');
    await applyEdit();
    await shown('slow-create', /steps are done; prerequisites: .*licences/, /licences/);
  },

  async edit() {
    await row.getByText('Active', { exact: true }).waitFor();
    await screenshot('list');
    await chooseInMenu('Edit with Slipway');
    await user.fill('nodePools.0.replicas', '3');
    assert.match((await user.review()).join('\n'), /general.*2.*3/);
    await screenshot('review');
    await user.click('Apply changes');
    await openCluster();
    await tab.getByText('3 of 3 ready').waitFor();
    await tab.getByText('The cluster is ready.').waitFor();
    await screenshot('ready');

    await user.click('Edit with Slipway');
    await setPullSecret('registry');
    await applyEdit();
    await shown('refused-edit', /was not applied.*registry does not exist or is not shared/);
    assert.equal(await page.getByText('The cluster is ready.').count(), 0);
    assert.ok(await page.getByRole('button', { name: 'Explore' }).isEnabled(), 'a refused edit must not keep users out of the cluster');

    await user.click('Edit with Slipway');
    await setPullSecret('');
    await user.fill('values', 'needs: never');
    await applyEdit();
    await shown('slow-edit', /steps are done; prerequisites: .*never/, /never/);
    await user.click('Edit with Slipway');
    await user.fill('values', 'needs: licences');
    await applyEdit();
    await openCluster();
    await tab.getByText('The cluster is ready.').waitFor();
    await openList();
    await row.getByText('Active', { exact: true }).waitFor();
  },

  async delete() {
    await chooseInMenu('Delete');
    await page.getByTestId('prompt-remove-input').fill(NAME);
    await page.getByTestId('prompt-remove-confirm-button').click();
    await row.waitFor({ state: 'detached' });
  },

  async left() {
    await page.getByRole('link', { name: 'See what is left' }).click();
    await page.getByText('slipway delete lab -n rancher-clusters').waitFor();
    await screenshot('left');
  },
};

try {
  await signIn();
  await parts[part]();
} catch (error) {
  await screenshot('failure');
  throw error;
} finally {
  await browser.close();
}

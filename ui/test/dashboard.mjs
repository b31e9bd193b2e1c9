// Opens the built extension in Chromium, inside the stand-in for Rancher's dashboard.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import path from 'node:path';
import { chromium } from 'playwright-core';

const ui = path.join(import.meta.dirname, '..');
const extension = `slipway-${ JSON.parse(readFileSync(path.join(ui, 'pkg/slipway/package.json'))).version }`;
const TYPES = { '.js': 'text/javascript', '.svg': 'image/svg+xml' };

// The extension is read from what `make ui` packaged. As in Rancher, Vue and js-yaml are globals.
const FOLDERS = {
  extension: path.join(ui, '../dist/ui/plugin'),
  standin: path.join(ui, 'dist-pkg/standin'),
  vue: path.join(ui, 'node_modules/vue/dist'),
  yaml: path.join(ui, 'node_modules/js-yaml/dist'),
};
const HTML = `<!doctype html><html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">
<body class="theme-light" style="overflow: auto"><div id="app"></div>
<script src="/vue/vue.runtime.global.js"></script>
<script src="/yaml/js-yaml.js"></script><script>window.__jsyaml = jsyaml</script>
<script src="/standin/standin.umd.min.js"></script>
<script src="/extension/${ extension }.umd.min.js"></script>`;

export const CLUSTERS = '/c/_/manager/provisioning.cattle.io.cluster';

export const startBrowser = () => chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu', '--disable-quic'] });

export async function startDashboard() {
  const browser = await startBrowser();
  const server = createServer(serve);
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));

  return {
    /** Runs steps on a new page, and fails if the page threw. See standin/store.js for what a world holds. */
    async visit(route, world, steps) {
      const page = await browser.newPage({ viewport: { width: 1200, height: 500 } });
      const thrown = [];
      page.setDefaultTimeout(60_000);
      page.on('pageerror', (error) => thrown.push(error.stack));
      try {
        await page.goto(`http://127.0.0.1:${ server.address().port }/#${ route }`);
        await page.evaluate(([name, data]) => window.standin.default(window[name].default, data), [extension, world]);
        return await steps(userOf(page));
      } finally {
        await page.close();
        assert.deepEqual(thrown, []);
      }
    },
    async close() {
      await browser.close();
      server.close();
    },
  };
}

export function userOf(page) {
  const field = (name) => page.locator(`[data-field="${ name }"]`);
  const click = (name) => page.getByRole('button', { name, exact: true }).first().click();
  const open = async(name) => {
    await field(name).locator('.labeled-select').click();
    await page.getByRole('option').first().waitFor();
  };
  return {
    page,
    field,
    click,
    fill: (name, text) => field(name).locator('input, textarea').fill(text),
    valueOf: (name) => field(name).locator('input, textarea').inputValue(),
    errorOf: (name) => field(name).getByRole('alert').innerText(),
    textOf: (name) => field(name).innerText(),
    async choose(name, option) {
      await open(name);
      await page.getByRole('option', { name: option, exact: true }).click();
    },
    /** Types a choice that a list does not have. */
    async type(name, text) {
      await field(name).locator('.labeled-select').click();
      await field(name).locator('input[type=search]').fill(text);
      await page.getByRole('option', { name: text }).click();
    },
    async choicesOf(name) {
      await open(name);
      const choices = await page.getByRole('option').allInnerTexts();
      await page.keyboard.press('Escape');
      return choices.map((choice) => choice.trim());
    },
    /** Returns the cluster as it was sent to Rancher. */
    async save(button) {
      await click(button);
      const [list, review] = [page.getByRole('heading', { name: 'Clusters' }), page.getByRole('heading', { name: 'What this edit does' })];
      await list.or(review).waitFor();
      if (await review.count()) {
        await click('Apply changes');
        await list.waitFor();
      }
      return JSON.parse(await page.evaluate(() => JSON.stringify(window.world.saved.at(-1))));
    },
    /** Saves an edit as far as its review, and returns the lines of that. */
    async review() {
      await click('Save');
      return (await page.locator('.slipway-review').innerText()).split('\n').filter(Boolean).slice(1, -2);
    },
    async screenshot(name, width = 1200) {
      await page.setViewportSize({ width, height: 500 });
      const height = await page.locator('main').evaluate((main) => Math.ceil(main.scrollHeight));
      await page.setViewportSize({ width, height });
      await page.screenshot({ path: path.join(ui, 'dist-pkg/screenshots', `${ name }.png`), animations: 'disabled' });
    },
  };
}

function serve(request, response) {
  const [, folder, ...rest] = new URL(request.url, 'http://localhost').pathname.split('/');
  const file = FOLDERS[folder] && path.join(FOLDERS[folder], ...rest);
  if (!folder) {
    response.writeHead(200, { 'content-type': 'text/html' }).end(HTML);
  } else if (file && existsSync(file)) {
    response.writeHead(200, { 'content-type': TYPES[path.extname(file)] ?? 'application/octet-stream' }).end(readFileSync(file));
  } else {
    response.writeHead(404).end();
  }
}

function findChromium() {
  const onPath = ['chromium', 'chromium-browser', 'google-chrome'].flatMap((name) => process.env.PATH.split(path.delimiter).map((dir) => path.join(dir, name)));
  const found = process.env.SLIPWAY_CHROMIUM || onPath.find((file) => existsSync(file));
  assert.ok(found, 'Chromium was not found; put it on PATH, or set SLIPWAY_CHROMIUM to its path');
  return found;
}

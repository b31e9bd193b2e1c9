// Times "slipway dashboard" in Chromium, and prints the figures as JSON. test/benchfleet stores the records, and runs this.
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { startBrowser } from './dashboard.mjs';
import { serve } from './fleet-page.mjs';

const [kubeconfig, namespace, records] = process.argv.slice(2);
const browser = await startBrowser();
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
const shows = (text) => page.waitForFunction((wanted) => document.querySelector('main')?.textContent.includes(wanted), text);
const timed = async(work) => {
  const began = performance.now();
  await work();

  return performance.now() - began;
};

let dashboard;
const cold = await timed(async() => {
  dashboard = await serve('slipway', kubeconfig);
  await page.goto(dashboard.url);
  await shows(`${ records } clusters`);
});
const usable = await timed(async() => {
  await page.reload();
  await shows(`${ records } clusters`);
});

// Each is timed in the page, from the input event to the frame after the one in which the list has changed.
const filters = [];
for (const [id, value] of [['q', 'c001'], ['q', 'c0012'], ['q', ''], ['labels', 'env=prod'], ['labels', 'region in (r1,r2)'], ['labels', ''], ['group', 'label:region'], ['group', 'label:number'], ['group', '']]) {
  filters.push(await page.evaluate(async([field, text]) => {
    const listed = () => [...document.querySelectorAll('#clusters :is(h2, th)')].map((cell) => cell.textContent).join();
    const [before, began] = [listed(), performance.now()];
    Object.assign(document.getElementById(field), { value: text }).dispatchEvent(new Event('input', { bubbles: true }));
    do {
      await new Promise(requestAnimationFrame);
    } while (listed() === before && performance.now() - began < 10_000);
    await new Promise(requestAnimationFrame);

    return performance.now() - began;
  }, [id, value]));
}

// The pauses differ, so that the changes fall at different points between two refreshes. The time includes kubectl's.
const changes = [];
for (let i = 0; i < 10; i++) {
  await sleep(i * 100);
  changes.push(await timed(async() => {
    const patch = { status: { conditions: [{ type: 'Ready', status: 'False', reason: 'Failed', message: `change ${ i }`, lastTransitionTime: new Date() }] } };
    execFileSync('kubectl', ['--kubeconfig', kubeconfig, '-n', namespace, 'patch', 'workloadcluster', 'c00000', '--subresource=status', '--type=merge', '--patch', JSON.stringify(patch)]);
    await shows(`change ${ i }`);
  }));
}

console.log(JSON.stringify({ cold_s: cold / 1000, usable_s: usable / 1000, filter_ms: Math.max(...filters), change_s: Math.max(...changes) / 1000 }));
await browser.close();
process.exit();

// The browser's half of TestRancherFormMakesACluster in test/e2e. It reads a world made of the sandbox's real objects from
// standard input, and prints the cluster that the form saved: a new one, or an edit of the one that the world holds.
import { json } from 'node:stream/consumers';
import { CLUSTERS, startDashboard } from './dashboard.mjs';

const { world, name, platform } = await json(process.stdin);
const [id] = Object.keys(world.clusters);

async function create(user) {
  await user.page.getByText('Slipway').click();
  await user.fill('name', name);
  await user.choose('template', 'local-hosted');
  await user.fill('kubernetesVersion', 'v1.34.3');
  await user.fill('nodePools.0.replicas', '1');
  await user.choose('platform', platform);
  await user.fill('values', 'greeting: |\n  from the form\n');
  await user.screenshot('sandbox-create');
  return user.save('Create');
}

async function edit(user) {
  await user.page.getByText('The cluster is ready.').waitFor();
  await user.screenshot('sandbox-tab');
  await user.click('Edit with Slipway');
  await user.fill('nodePools.0.replicas', '2');
  return user.save('Save');
}

const dashboard = await startDashboard();
try {
  const saved = id ? await dashboard.visit(`${ CLUSTERS }/fleet-default/${ id }`, world, edit) : await dashboard.visit(`${ CLUSTERS }/create`, world, create);
  console.log(JSON.stringify(saved));
} finally {
  await dashboard.close();
}

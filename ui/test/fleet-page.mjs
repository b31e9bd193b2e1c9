// What the test and the benchmark of "slipway dashboard" share.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

/** Starts the command, and returns the URL that it prints. */
export async function serve(slipway, kubeconfig, ...flags) {
  const child = spawn(slipway, ['dashboard', '--kubeconfig', kubeconfig, ...flags], { stdio: ['ignore', 'pipe', 'ignore'] });
  const stop = () => child.kill();
  process.on('exit', stop);
  const [url] = await once(createInterface(child.stdout), 'line', { signal: AbortSignal.timeout(60_000) });

  return { url, origin: new URL(url).origin, stop };
}

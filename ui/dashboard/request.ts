const TIMEOUT_MS = 20_000;

/** Moves the token from the URL to this origin's storage, so that a copied link does not have it and a new tab does. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token) {
    localStorage.setItem('token', token);
    history.replaceState(null, '', location.pathname + location.search);
  }
}

export function request(path: string, method: 'GET' | 'POST', ...signals: AbortSignal[]) {
  const stop = new AbortController();
  for (const signal of [AbortSignal.timeout(TIMEOUT_MS), ...signals]) {
    signal.addEventListener('abort', () => stop.abort());
  }

  return fetch(`/view${ path }`, { method, signal: stop.signal, headers: { Authorization: `Bearer ${ localStorage.getItem('token') }` } });
}

// The script of "slipway dashboard". The server renders each view, and this keeps the one at the current URL on the screen.
// "make generate" compiles it into internal/entry/dashboard/static/page.js.
import { drawEdges } from './edges';
import { patchChildren } from './patch';
import { request, takeToken } from './request';

const REFRESH_MS = 1000;
const STALE_MS = 4000;
const LOST = 'Not live: the dashboard does not answer. If it has stopped, run "slipway dashboard" again, and open the URL that it prints.';

const byId = (id: string) => document.getElementById(id);
const app = byId('app') as HTMLElement;
let loading = new AbortController();
let loadedAt = Date.now();
let timer = 0;
let opener = '';

function showProblem(message: string) {
  const problem = byId('problem') as HTMLElement;
  if (problem.textContent !== message) {
    problem.textContent = message;
  }
  problem.hidden = !message;
  document.body.classList.toggle('stale', !!message);
}

/** Shows the view at the current URL, and asks for it again after a while. */
async function refresh() {
  clearTimeout(timer);
  loading.abort();
  const mine = loading = new AbortController();
  try {
    const answer = await request(location.pathname + location.search, 'GET', mine.signal);
    const text = await answer.text();
    showProblem(answer.ok ? '' : text);
    if (answer.ok) {
      show(text);
    }
    loadedAt = Date.now();
  } catch {
    if (mine.signal.aborted) {
      return;
    }
    showProblem(LOST);
  }
  timer = window.setTimeout(refresh, byId('loading') ? REFRESH_MS / 10 : REFRESH_MS);
}

function show(html: string) {
  const next = document.createElement('template');
  next.innerHTML = html;
  const focused = document.activeElement;
  patchChildren(app, next.content);
  if (focused?.id && !focused.isConnected) {
    byId(focused.id)?.focus({ preventScroll: true });
  }
  if (!document.activeElement?.matches('input, select')) {
    document.forms.namedItem('filter')?.reset();
  }
  document.title = `${ byId('frame')?.dataset.title } · Slipway`;
  const dialog = document.querySelector('dialog');
  if (dialog && !dialog.open) {
    dialog.showModal();
  }
  drawEdges();
}

function replaceURL(url: string) {
  history.replaceState(null, '', url);
  return refresh();
}

async function follow(link: HTMLAnchorElement) {
  if ('replace' in link.dataset) {
    opener = link.id;
    return replaceURL(link.href);
  }
  const samePage = link.pathname === location.pathname && link.search !== '';
  history.pushState(null, '', link.href);
  await refresh();
  if (!samePage) {
    scrollTo(0, 0);
  } else if (link.closest('.pages')) {
    byId('clusters')?.scrollIntoView();
  }
  if (!samePage || !link.isConnected) {
    byId('main')?.focus({ preventScroll: true });
  }
}

function applyFilter(field: HTMLInputElement | HTMLSelectElement) {
  const url = new URL(location.href);
  url.searchParams.delete('page');
  if (field.name === 'group') {
    url.searchParams.delete('in');
  }
  if (field.value) {
    url.searchParams.set(field.name, field.value);
  } else {
    url.searchParams.delete(field.name);
  }
  replaceURL(url.href);
}

async function confirmAction(button: HTMLButtonElement) {
  const refusal = byId('refusal') as HTMLElement;
  button.disabled = true;
  try {
    const answer = await request(location.pathname + location.search, 'POST');
    if (answer.ok) {
      return button.closest('dialog')?.close();
    }
    refusal.textContent = await answer.text();
  } catch {
    refusal.textContent = 'No answer came, so it may or may not have been done. The page shows which once it is live.';
  }
  refusal.hidden = button.disabled = false;
}

async function exportCSV() {
  const answer = await request(`/fleet.csv${ location.search }`, 'GET');
  if (!answer.ok) {
    return alert(await answer.text());
  }
  const link = Object.assign(document.createElement('a'), { href: URL.createObjectURL(await answer.blob()), download: 'fleet.csv' });
  link.click();
  URL.revokeObjectURL(link.href);
}

function warnIfStale() {
  if (Date.now() - loadedAt > STALE_MS) {
    showProblem(LOST);
  }
}

app.addEventListener('click', (event) => {
  const target = (event.target as Element).closest('a[href^="/"], #confirm, #export');
  if (target instanceof HTMLAnchorElement && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    follow(target);
  } else if (target instanceof HTMLButtonElement) {
    target.id === 'confirm' ? confirmAction(target) : exportCSV();
  }
});
app.addEventListener('input', (event) => applyFilter(event.target as HTMLInputElement));
app.addEventListener('submit', (event) => {
  if ((event.target as Element).id === 'filter') {
    event.preventDefault();
  }
});
app.addEventListener('close', async() => {
  await replaceURL(location.pathname);
  (byId(opener) ?? byId('main'))?.focus({ preventScroll: true });
}, { capture: true });
addEventListener('keydown', (event) => {
  if (event.key === '/' && byId('q') && !(event.target as Element).matches('input, select')) {
    event.preventDefault();
    byId('q')?.focus();
  }
});
addEventListener('popstate', () => {
  takeToken();
  refresh();
});
addEventListener('resize', drawEdges);
// A browser slows the timers of a hidden tab, so its view may be old when it is shown again.
document.addEventListener('visibilitychange', () => {
  warnIfStale();
  refresh();
});
setInterval(warnIfStale, REFRESH_MS / 2);

takeToken();
refresh();

// The values that parent components provide to their descendants.
import { getCurrentInstance, inject, type InjectionKey } from 'vue';
import type { Router } from 'vue-router';
import type { Catalog } from './catalog';
import type { Form } from './form';
import type { Store } from './rancher';
import type { Versions } from './versions';

export interface Editing {
  form: Form;
  /** The form as it was opened, unless the cluster is new. */
  opened?: Form;
  running: Versions;
  catalog: Catalog;
  /** create, edit or view, as Rancher's inputs take it. */
  mode: string;
  /** The message to show beside a field, once the user has left it or has tried to save. */
  errorOf(path: string): string | undefined;
  /** What to say beside a field that does not stop a save. */
  warningOf(path: string): string | undefined;
  touch(path: string): void;
}

export const EDITING: InjectionKey<Editing> = Symbol('editing');

export function useEditing(): Editing {
  return inject(EDITING) as Editing;
}

/** Wraps a click's handler so that it ignores the second click of a double click, which may land on another button. */
export function once(handler: () => void) {
  return (event: MouseEvent) => event.detail > 1 || handler();
}

/** An extension has its own copy of vue-router, whose useRouter() cannot see the dashboard's router. */
export function useDashboard(): { store: Store; router: Router } {
  const { $store, $router } = getCurrentInstance()?.proxy as unknown as { $store: Store; $router: Router };
  return { store: $store, router: $router };
}

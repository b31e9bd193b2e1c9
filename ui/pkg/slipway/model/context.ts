// The values that parent components provide to their descendants.
import { getCurrentInstance, inject, type InjectionKey } from 'vue';
import type { Router } from 'vue-router';
import type { Catalog } from './catalog';
import type { Form } from './form';
import type { Store } from './rancher';

export interface Editing {
  form: Form;
  catalog: Catalog;
  /** create, edit or view, as Rancher's inputs take it. */
  mode: string;
  /** The message to show beside a field, once the user has left it or has tried to save. */
  errorOf(path: string): string | undefined;
  touch(path: string): void;
}

export const EDITING: InjectionKey<Editing> = Symbol('editing');

export function useEditing(): Editing {
  return inject(EDITING) as Editing;
}

/** An extension has its own copy of vue-router, whose useRouter() cannot see the dashboard's router. */
export function useDashboard(): { store: Store; router: Router } {
  const { $store, $router } = getCurrentInstance()?.proxy as unknown as { $store: Store; $router: Router };
  return { store: $store, router: $router };
}

// A stand-in for Rancher's dashboard. Its styles, translations, directives, tiles and tabs are Rancher's own; its store,
// routes and extension loader are the least that behave like Rancher's.
import { createApp, defineAsyncComponent, h, markRaw } from 'vue';
import { createRouter, createWebHashHistory, RouterView } from 'vue-router';
import FloatingVue from 'floating-vue';
import { installComponents } from '@shell/initialize/install-components';
import { installDirectives } from '@shell/initialize/install-directives';
import i18n from '@shell/plugins/i18n';
import '@shell/assets/styles/app.scss';
import { makePages } from './pages';
import { makeStore } from './store';

/** Starts the page with the built extension. The test reads and changes `world` through window.world. */
export default function start(extension, world) {
  const parts = { provisioners: [], routes: [], tabs: [], actions: [], panels: [] };
  extension({
    register: (kind, name, Provisioner) => kind === 'provisioner' && parts.provisioners.push(markRaw(new Provisioner({}))),
    addRoute: (parent, route) => parts.routes.push(route),
    addTab: (where, locationConfig, tab) => parts.tabs.push({ ...tab, where, locationConfig, component: markRaw(defineAsyncComponent(tab.component)) }),
    addPanel: (where, locationConfig, panel) => parts.panels.push(markRaw(defineAsyncComponent(panel.component))),
    addAction: (where, locationConfig, action) => parts.actions.push(action),
  });

  const store = makeStore(world);
  window.world = store.state.world;
  const router = createRouter({ history: createWebHashHistory(), routes: [...parts.routes, ...makePages(parts, store)] });
  const app = createApp({ render: () => h('main', { style: 'padding: 24px' }, h(RouterView)) });
  app.config.globalProperties.$extension = { getAllUIConfig: () => null, getUIConfig: (_, where) => parts.tabs.filter((tab) => tab.where === where) };
  installComponents(app);
  installDirectives(app);
  app.use(store).use(router).use(FloatingVue).use(i18n).mount('#app');
}

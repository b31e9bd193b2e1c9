// Rancher's components are published as sources that do not pass a strict type check, so they are declared here.
declare module '@shell/components/*' {
  const component: import('vue').DefineComponent<Record<string, unknown>>;
  export default component;
}

declare module '@components/*' {
  const component: import('vue').DefineComponent<Record<string, unknown>>;
  export default component;
}

declare module '*.svg' {
  const url: string;
  export default url;
}

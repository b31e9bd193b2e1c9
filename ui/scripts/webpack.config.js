// Rancher's own build settings for the package in dir, less what costs time and is not shipped.
module.exports = (dir) => ({
  ...require(`${ dir }/.shell/pkg/vue.config`)(dir),
  lintOnSave: false,
  parallel: false,
  productionSourceMap: false,
  // This replaces Rancher's bundle report. Types are checked by vue-tsc, which also reads templates.
  chainWebpack: (config) => {
    config.plugins.delete('fork-ts-checker');
    config.performance.hints(false);
  },
});

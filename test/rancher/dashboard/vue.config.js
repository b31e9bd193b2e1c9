// The dashboard's own build settings, less what only costs time.
const config = require('@rancher/shell/vue.config')(__dirname);

module.exports = {
  ...config,
  lintOnSave: false,
  parallel: false,
  configureWebpack(webpack) {
    config.configureWebpack(webpack);
    webpack.devtool = false;
    webpack.optimization.minimize = false;
  },
  chainWebpack: (chain) => {
    chain.plugins.delete('fork-ts-checker');
    chain.performance.hints(false);
  },
};

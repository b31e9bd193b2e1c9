module.exports = require('../../scripts/webpack.config')(__dirname);

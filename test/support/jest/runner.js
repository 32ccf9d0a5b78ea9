const { default: circus } = require('jest-circus/runner');

// When one test ends, jest refuses `require` until the next begins, though concurrent tests are
// still running. kafkajs requires its codecs on first use, so that would fail tests at random.
module.exports = (globalConfig, config, environment, runtime, ...rest) => {
  runtime.leaveTestCode = () => {};
  return circus(globalConfig, config, environment, runtime, ...rest);
};

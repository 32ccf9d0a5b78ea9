// Samples the main thread into the file named by BENCH_PROFILE. Without it, does nothing.
const { writeFileSync } = require('node:fs');

const file = process.env.BENCH_PROFILE;
let session;

function startProfile() {
  if (!file) return;
  session = new (require('node:inspector').Session)();
  session.connect();
  session.post('Profiler.enable');
  session.post('Profiler.start');
}

function endProfile() {
  session?.post('Profiler.stop', (error, result) => {
    if (error) throw error;
    writeFileSync(file, JSON.stringify(result.profile));
  });
}

module.exports = { startProfile, endProfile };

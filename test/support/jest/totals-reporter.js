/** Ends the output with one line of totals. A file that fails outside its tests counts as one. */
module.exports = class TotalsReporter {
  onRunComplete(_contexts, results) {
    const brokenFiles = results.testResults.filter(
      (file) => file.testExecError && file.numFailingTests === 0,
    );
    const skipped = results.numPendingTests + results.numTodoTests;
    const totals = [
      `${results.numPassedTests} passed`,
      `${results.numFailedTests + brokenFiles.length} failed`,
      ...(skipped > 0 ? [`${skipped} skipped`] : []),
    ];
    // At exit, so that nothing jest prints comes after it.
    process.once('exit', () => console.log(totals.join(', ')));
  }
};

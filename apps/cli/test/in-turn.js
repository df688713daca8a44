// Runs the real command once for each list of arguments, all in this process: a start costs more than most commands.
// After each run it writes a NUL to both streams.
const lists = JSON.parse(process.argv[2]);
process.exit = () => {};
for (const stream of [process.stdout, process.stderr]) stream.setMaxListeners(0);
for (const [turn, args] of lists.entries()) {
  process.argv.splice(2, Infinity, ...args);
  await import(`../../../dist/apps/cli/src/main.js?${turn}`);
  for (const stream of [process.stdout, process.stderr]) stream.write('\0');
}

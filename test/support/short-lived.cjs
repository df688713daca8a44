// The suites start hundreds of Node processes that live for seconds. Optimising their code and growing their heaps by
// small steps costs a fifth of their CPU time, and never pays it back. Benchmarks do not use this.
require('node:v8').setFlagsFromString('--no-opt --semi-space-growth-factor=32 --no-parallel-scavenge');

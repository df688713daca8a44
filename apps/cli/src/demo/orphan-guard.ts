// Loaded into each of the demo's processes. The channel closes when the demo dies, even by SIGKILL.
process.on('disconnect', () => process.exit(1));
// It may have closed while Node was still starting.
if (!process.connected) process.exit(1);
process.channel?.unref();

export {};

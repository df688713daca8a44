import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { ROOT, startProgram, tempDir } from '../../../test/support/processes.js';

it('says that the driver was built for another Node, and does not blame the data folder', async () => {
  const script = `
    process.dlopen = () => { throw Object.assign(new Error('NODE_MODULE_VERSION'), { code: 'ERR_DLOPEN_FAILED' }); };
    const { lockDataDir } = await import(process.argv[1]);
    try { lockDataDir(process.argv[2]); } catch ({ code, message }) { console.log(code, message); }`;
  const lock = pathToFileURL(join(ROOT, 'dist/libs/event-log/src/lock.js')).href;
  const child = startProgram(process.execPath, ['--input-type=module', '-e', script, lock, tempDir()]);
  await child.waitForExit();
  expect(child.stdout).toMatch(/^DRIVER_UNUSABLE .*"npm rebuild better-sqlite3"/);
});

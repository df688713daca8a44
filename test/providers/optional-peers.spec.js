import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../support/control-plane.js';
import { ROOT, startNode, tempDir } from '../support/processes.js';

const SCRIPT = `
  import { emailMessage } from 'handback/providers';
  const smtp = { host: '127.0.0.1', port: Number(process.argv[2]) };
  const email = emailMessage({ from: 'agent@example.test', smtp, imap: { ...smtp, user: 'agent', password: 'secret' } });
  const context = { key: 'k', signal: new AbortController().signal };
  await email.perform({ to: 'ada@example.test' }, context).catch(({ name, code, message }) => {
    console.log(JSON.stringify({ name, code, message }));
  });`;

it.each(['nodemailer', 'imapflow'])('loads without %s, and says to install it on first use', async (missing) => {
  const folder = tempDir();
  for (const path of ['package.json', 'dist/libs']) cpSync(join(ROOT, path), join(folder, path), { recursive: true });
  mkdirSync(join(folder, 'node_modules'));
  for (const name of readdirSync(join(ROOT, 'node_modules'))) {
    if (name !== missing) symlinkSync(join(ROOT, 'node_modules', name), join(folder, 'node_modules', name));
  }
  writeFileSync(join(folder, 'send.js'), SCRIPT);
  expect(await startNode(join(folder, 'send.js'), [await freePort()]).waitForLog(() => true)).toEqual({
    name: 'Rejected',
    code: 'MISSING_PACKAGE',
    message: `emailMessage could not load the package ${missing}. Run: npm install ${missing}`,
  });
});

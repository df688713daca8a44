import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT, startNode, tempDir } from '../support/processes.js';

const SERVER_ONLY = /@nestjs|@eventstore|better-sqlite3|class-validator|fastify|reflect-metadata/;

/** A user's project with the package's published files, and with none of the dependencies that only the server needs. */
function newProject() {
  const project = tempDir();
  const { files, dependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  for (const path of [...files, 'package.json']) {
    cpSync(join(ROOT, path), join(project, 'node_modules/handback', path), { recursive: true });
  }
  for (const name of [...Object.keys(dependencies), '@types/node'].filter((it) => !SERVER_ONLY.test(it))) {
    const link = join(project, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), link);
  }
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  return project;
}

let project;
beforeAll(() => {
  project = newProject();
});

async function run(script, args) {
  const program = startNode(script, args, { cwd: project });
  const { code } = await program.waitForExit({ timeoutMs: 110_000 });
  return { code, lines: program.lines };
}

it.each([
  ['import', 'load.mjs', (name) => `(await import('${name}'))`],
  ['require', 'load.cjs', (name) => `require('${name}')`],
])('loads the SDKs by %s, with no Nest and no database driver', async (_how, file, load) => {
  const script = `console.log(${load('handback/worker')}.Worker.name, ${load('handback/client')}.Client.name);`;
  writeFileSync(join(project, file), script);

  expect(await run(join(project, file))).toEqual({ code: 0, lines: ['Worker Client'] });
});

it('has types that accept a user’s program and catch its mistakes', async () => {
  cpSync(join(ROOT, 'test/package/user-program.ts'), join(project, 'program.ts'));
  const compilerOptions = {
    strict: true,
    exactOptionalPropertyTypes: true,
    noEmit: true,
    module: 'nodenext',
    target: 'es2022',
    lib: ['es2022'],
  };
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['program.ts'] }));

  expect(await run(join(ROOT, 'node_modules/typescript/bin/tsc'))).toEqual({ code: 0, lines: [] });
});

// Writes src/generated from the .proto files.
import { execSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

execSync('buf generate', { cwd: import.meta.dirname, stdio: 'inherit' });

// ts-proto types a JSON value as `any`, which would switch off the compiler wherever a payload goes.
const folder = join(import.meta.dirname, 'src/generated/handback/v1');
for (const file of readdirSync(folder).map((name) => join(folder, name))) {
  writeFileSync(file, readFileSync(file, 'utf8').replace(/^(\s*(?:\w+\??:|\|)) any\b/gm, '$1 unknown'));
}

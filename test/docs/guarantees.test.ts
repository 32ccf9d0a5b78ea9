import { readFileSync } from 'node:fs';
import { join } from 'node:path';

const docs = join(__dirname, '../../docs');

test('every test that the guarantees cite exists under that name', () => {
  const page = readFileSync(join(docs, 'guarantees.md'), 'utf8');
  const cited = [...page.matchAll(/\[([^\]]+)\]\((\S+\.test\.ts)\)/g)];
  const missing = cited
    .filter(([, name, file]) => !readFileSync(join(docs, file), 'utf8').includes(name))
    .map(([link]) => link);
  expect(cited).not.toHaveLength(0);
  expect(missing).toEqual([]);
});

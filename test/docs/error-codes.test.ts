import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const root = join(__dirname, '../..');

test('the reference lists every error code in the source', () => {
  const codes = ['src', 'workflows', 'activities'].flatMap((folder) =>
    readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.ts'))
      .flatMap(
        (file) => readFileSync(join(root, folder, file), 'utf8').match(/'MUSTER_\w+'/g) ?? [],
      ),
  );
  const page = readFileSync(join(root, 'docs/errors.md'), 'utf8');
  expect(codes).toContain("'MUSTER_GROUP_UNKNOWN'");
  expect(codes.filter((code) => !page.includes(code.replaceAll("'", '`')))).toEqual([]);
});

import { quickBuild } from '../../../scripts/lib/quick-build.mjs';

let building;

export default function build() {
  return (building ??= quickBuild());
}

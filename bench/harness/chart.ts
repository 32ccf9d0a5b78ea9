import { median } from './measure';
import { formatNumber } from './report';
import type { BenchResult } from './types';

const [WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW] = [760, 270, 420, 20];

/** One panel of bars for each result, each to its own scale; a thin line shows the range. */
export function drawChart(results: readonly BenchResult[]): string {
  const shapes: string[] = [];
  let y = 0;
  for (const { work, unit, figures } of results) {
    y += 1.6 * ROW;
    shapes.push(text(12, y, `${work} (${unit})`, 'font-weight="bold"'));
    const scale = BAR_WIDTH / Math.max(...figures.flatMap(({ samples }) => samples));
    const x = (value: number): number => Math.round(LABEL_WIDTH + value * scale);
    for (const { who, samples } of figures.toSorted(
      (a, b) => median(b.samples) - median(a.samples),
    )) {
      y += ROW;
      const [value, low, high] = [median(samples), Math.min(...samples), Math.max(...samples)];
      const fill = who.startsWith('Muster') ? '#1f6feb' : '#a8b1bb';
      shapes.push(
        text(LABEL_WIDTH - 8, y, who, 'text-anchor="end"'),
        `<path d="M${LABEL_WIDTH} ${y - 4}H${x(value)}" stroke="${fill}" stroke-width="14"/>`,
        `<path d="M${x(low)} ${y - 4}H${x(high)}" stroke="#24292f"/>`,
        text(x(high) + 6, y, formatNumber(value)),
      );
    }
  }
  const size = `width="${WIDTH}" height="${y + ROW}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13">
<rect ${size} fill="#fff"/>
${shapes.join('\n')}
</svg>
`;
}

function text(x: number, y: number, content: string, attributes = ''): string {
  const escaped = content.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
  return `<text x="${x}" y="${y}" ${attributes}>${escaped}</text>`;
}

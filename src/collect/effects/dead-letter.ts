import type { OutgoingRecord } from '../../config/effect-types';
import type { MusterRecord } from '../../config/handler';
import type { Group } from '../../config/resolved';
import { deadLetterHeaders, parseDeadLetter } from '../../core/dead-letter';
import { errorText } from '../../core/errors';
import type { Failure } from './effects';

const MAX_STACK_LENGTH = 2000;

export function deadLetterFor(
  group: Group,
  edition: string,
  record: MusterRecord,
  { error, attempts, stage }: Failure,
): { topic: string; letter: OutgoingRecord } {
  const topic = group.deadLetterTopic;
  if (topic === undefined) throw new Error(`Group "${group.name}" has no deadLetterTopic.`);

  // A letter that fails again still names the record that it first was.
  const earlier = group.redriveOf === undefined ? null : parseDeadLetter(record);
  const { name, stack } = Object(error) as Partial<Error>;
  const headers = deadLetterHeaders({
    ...(earlier ?? { ...record, group: group.name, edition }),
    attempts: attempts + (earlier?.attempts ?? 0),
    stage,
    errorName: errorText(name ?? 'Error', 100),
    error: errorText(error),
    stack: errorText(stack ?? '', MAX_STACK_LENGTH),
  });
  return { topic, letter: { key: record.key, value: record.value, headers } };
}

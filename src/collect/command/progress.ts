import type { Group } from '../../config/resolved';
import type { JobProgress } from '../../core/job';
import { partitionKey } from '../../core/partitions';
import type { GroupReading } from '../../core/reading';
import type { Kafka } from '../../kafka/kafka';
import { holdsNoRecord } from '../observe/markers';
import { readGroups } from '../observe/read-groups';

export async function readGroup(kafka: Kafka, group: Group): Promise<GroupReading | undefined> {
  const [reading] = await readGroups(kafka, [group]);
  return reading?.error === undefined ? reading : undefined;
}

/** Judged by the lag that was there `before`: a job is not to blame for what came as it left. */
export async function progressSince(
  kafka: Kafka,
  before: GroupReading | undefined,
  after: GroupReading | undefined,
): Promise<JobProgress> {
  if (!before || !after) return 'unknown';
  const commits = new Map(before.partitions.map((each) => [partitionKey(each), each.committed]));
  const advanced = after.partitions.some(
    (each) => each.committed !== null && each.committed !== commits.get(partitionKey(each)),
  );
  if (advanced) return 'advanced';
  if ([...before.partitions, ...after.partitions].some(({ lag }) => lag === null)) return 'unknown';
  for (const { lag, end, ...partition } of before.partitions) {
    if (lag && end && !(await holdsNoRecord(kafka, partition, end - BigInt(lag), end))) {
      return 'none';
    }
  }
  return 'nothing-to-do';
}

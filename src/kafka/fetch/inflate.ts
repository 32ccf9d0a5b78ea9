import zlib from 'node:zlib';
import { decompress as decompressZstd } from 'fzstd';
import { decompressFrameSync } from 'lz4-napi';
import { uncompressSync } from 'snappy';

/** The most that one batch may inflate to. Each codec finds out before it has used much more. */
export const MAX_INFLATED_BYTES = 64 * 1024 * 1024;

const CODECS = [(bytes: Buffer) => bytes, gzip, snappy, lz4, zstd];

/** `codec` is the low three bits of a batch's attributes. */
export function inflate(codec: number, bytes: Buffer): Buffer {
  const decompress = CODECS[codec];
  if (!decompress) throw new Error(`it uses the unknown compression type ${codec}`);
  try {
    return decompress(bytes);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') checkSize(Infinity);
    throw error;
  }
}

function checkSize(size: number): void {
  if (size <= MAX_INFLATED_BYTES) return;
  throw new Error(`it inflates past the limit of ${MAX_INFLATED_BYTES / 2 ** 20} MiB`);
}

function zlibOptions(bytes: Buffer): zlib.ZlibOptions {
  // Most batches then fit in one chunk, which saves joining them.
  const chunkSize = Math.min(Math.max(8 * bytes.length, 1024), 1024 * 1024);
  return { maxOutputLength: MAX_INFLATED_BYTES, chunkSize };
}

function gzip(bytes: Buffer): Buffer {
  return zlib.gunzipSync(bytes, zlibOptions(bytes));
}

const XERIAL_MAGIC = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEADER_BYTES = 16;

/** Java frames its snappy blocks as the xerial library does; librdkafka sends one bare block. */
function snappy(bytes: Buffer): Buffer {
  const blocks = XERIAL_MAGIC.equals(bytes.subarray(0, 8)) ? xerialBlocks(bytes) : [bytes];
  checkSize(blocks.reduce((sum, block) => sum + snappySize(block), 0));
  const parts = blocks.map((block) => uncompressSync(block, { asBuffer: true }) as Buffer);
  return parts.length === 1 ? parts[0]! : Buffer.concat(parts);
}

function xerialBlocks(bytes: Buffer): Buffer[] {
  const blocks: Buffer[] = [];
  for (let position = XERIAL_HEADER_BYTES; position < bytes.length;) {
    const end = position + 4 + bytes.readUInt32BE(position);
    blocks.push(bytes.subarray(position + 4, end));
    position = end;
  }
  return blocks;
}

/** A block starts with its inflated size, as a varint. */
function snappySize(block: Buffer): number {
  let size = 0;
  for (let index = 0; index < 5; index++) {
    const byte = block.readUInt8(index);
    size += (byte & 0x7f) * 128 ** index;
    if (byte < 0x80) break;
  }
  return size;
}

const LZ4_MAGIC = 0x184d2204;
const LZ4_FLAGS = { blockChecksums: 0x10, contentSize: 0x08, contentChecksum: 0x04, dictionary: 1 };
const LZ4_MAX_RATIO = 255;

/** The library has no limit of its own, so the frame's blocks are measured first. */
function lz4(bytes: Buffer): Buffer {
  if (bytes.readUInt32LE(0) !== LZ4_MAGIC) throw new Error('it is not an LZ4 frame');
  const flags = bytes.readUInt8(4);
  const sizeOf = (field: keyof typeof LZ4_FLAGS, size: number): number =>
    flags & LZ4_FLAGS[field] ? size : 0;
  const blockLimit = 2 ** (8 + 2 * ((bytes.readUInt8(5) >> 4) & 7));
  let position = 7 + sizeOf('contentSize', 8) + sizeOf('dictionary', 4);
  let atMost = 0;
  for (let header; (header = bytes.readInt32LE(position)) !== 0;) {
    const size = header & 0x7fffffff;
    atMost += header < 0 ? size : Math.min(blockLimit, size * LZ4_MAX_RATIO);
    position += 4 + size + sizeOf('blockChecksums', 4);
  }
  // Only the last block is likely to be short.
  checkSize(atMost - blockLimit);
  const frame = bytes.subarray(0, position + 4 + sizeOf('contentChecksum', 4));
  const inflated = decompressFrameSync(frame);
  checkSize(inflated.length);
  return inflated;
}

/** In Node from 22.15 on, and several times as fast as the JavaScript decoder. */
const { zstdDecompressSync } = zlib as {
  zstdDecompressSync?: (bytes: Buffer, options: zlib.ZlibOptions) => Buffer;
};

/** fzstd does not say how much it wrote, and leaves scratch bytes after it. */
export function inflatesWithPadding(codec: number): boolean {
  return CODECS[codec] === zstd && !zstdDecompressSync;
}

function zstd(bytes: Buffer): Buffer {
  if (zstdDecompressSync) return zstdDecompressSync(bytes, zlibOptions(bytes));
  // Given room for its output, fzstd neither allocates the frame's window nor keeps shifting it.
  const { length, atMost } = measureZstdFrame(bytes);
  checkSize(atMost);
  // fzstd compares its output buffer with a number, which would turn all of it into text.
  const inflated = Object.assign(Buffer.alloc(atMost), { valueOf: () => 0 });
  decompressZstd(bytes.subarray(0, length), inflated);
  return inflated;
}

const ZSTD_MAGIC = 0xfd2fb528;
const ZSTD_BLOCK_LIMIT = 128 * 1024;
const ZSTD_BLOCKS = { repeated: 1, compressed: 2 };

/** RFC 8878, section 3.1.1. */
function measureZstdFrame(bytes: Buffer): { length: number; atMost: number } {
  if (bytes.readUInt32LE(0) !== ZSTD_MAGIC) throw new Error('it is not a zstd frame');
  const descriptor = bytes.readUInt8(4);
  const singleSegment = (descriptor >> 5) & 1;
  const dictionaryBytes = (1 << (descriptor & 3)) >> 1;
  const contentSizeBytes = descriptor >> 6 ? 1 << (descriptor >> 6) : singleSegment;
  let position = 5 + (1 - singleSegment) + dictionaryBytes + contentSizeBytes;
  let atMost = 0;
  for (let last = 0; !last;) {
    const header = bytes.readUIntLE(position, 3);
    const type = (header >> 1) & 3;
    const size = header >> 3;
    last = header & 1;
    atMost += type === ZSTD_BLOCKS.compressed ? ZSTD_BLOCK_LIMIT : size;
    position += 3 + (type === ZSTD_BLOCKS.repeated ? 1 : size);
  }
  const checksumBytes = descriptor & 4;
  return { length: position + checksumBytes, atMost };
}

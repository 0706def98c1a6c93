/** A file to send, under its path inside whatever folder was chosen. */
export interface Upload {
  path: string;
  file: File;
  /** Its last bytes when it was chosen. */
  ending: Promise<string | undefined>;
}

/** By role. */
export type Uploads = Record<string, Upload[]>;

const ENDING_BYTES = 256;

function endingOf(file: File): Promise<string | undefined> {
  return file
    .slice(-ENDING_BYTES)
    .arrayBuffer()
    .then(
      (bytes) => new Uint8Array(bytes).join(),
      () => undefined,
    );
}

export function uploadOf(path: string, file: File): Upload {
  return { path, file, ending: endingOf(file) };
}

/** Chromium cannot read a file that has changed, and Firefox would send its new bytes at its old length. */
export async function assertUnchanged(uploads: Uploads): Promise<void> {
  for (const { path, file, ending } of Object.values(uploads).flat()) {
    const [then, now] = [await ending, await endingOf(file)];
    if (now === undefined || now !== then)
      throw new Error(`the file ${path} has changed or gone since you chose it; choose it again`);
  }
}

function isHidden(path: string): boolean {
  return path.split("/").some((part) => part.startsWith("."));
}

export function chosenFiles(files: FileList | null): Upload[] {
  const uploads = [...(files ?? [])].map((file) => uploadOf(file.webkitRelativePath || file.name, file));
  return uploads.filter(({ path }) => !isHidden(path));
}

async function filesUnder(entry: FileSystemEntry): Promise<Upload[]> {
  if (isHidden(entry.name)) return [];
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
    return [uploadOf(entry.fullPath.slice(1), file)];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const uploads: Upload[] = [];
  for (;;) {
    const batch = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return uploads;
    for (const child of batch) uploads.push(...(await filesUnder(child)));
  }
}

export async function droppedFiles(transfer: DataTransfer): Promise<Upload[]> {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter((entry) => entry !== null);
  return entries.length ? (await Promise.all(entries.map(filesUnder))).flat() : chosenFiles(transfer.files);
}

/** A file of the same name takes the earlier one's place. An ONNX file goes first. */
export function merged(earlier: Upload[], added: Upload[]): Upload[] {
  const byPath = new Map([...earlier, ...added].map((upload) => [upload.path, upload]));
  const isGraph = ({ path }: Upload): number => Number(/\.onnx$/i.test(path));
  return [...byPath.values()].sort((a, b) => isGraph(b) - isGraph(a));
}

/** A file to send, under its path inside whatever folder was chosen. */
export interface Upload {
  path: string;
  file: File;
}

function isHidden(path: string): boolean {
  return path.split("/").some((part) => part.startsWith("."));
}

export function chosenFiles(files: FileList | null): Upload[] {
  const uploads = [...(files ?? [])].map((file) => ({ path: file.webkitRelativePath || file.name, file }));
  return uploads.filter(({ path }) => !isHidden(path));
}

async function filesUnder(entry: FileSystemEntry): Promise<Upload[]> {
  if (isHidden(entry.name)) return [];
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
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

/** A file of the same name takes the earlier one's place. The graph goes first, as it names the job. */
export function merged(earlier: Upload[], added: Upload[]): Upload[] {
  const byPath = new Map([...earlier, ...added].map((upload) => [upload.path, upload]));
  const isGraph = ({ path }: Upload): number => Number(/\.onnx$/i.test(path));
  return [...byPath.values()].sort((a, b) => isGraph(b) - isGraph(a));
}

import type { ComponentChildren, VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { scaled } from "../format";
import { Icon, IconButton } from "../ui/Icon";
import { useFirst } from "../ui/parts";
import { chosenFiles, droppedFiles, merged, type Upload } from "./files";

interface Props {
  label: string;
  /** The ending of the files that it takes, if not all. */
  accept?: string;
  uploads: Upload[];
  onChange: (uploads: Upload[]) => void;
}

function add({ uploads, onChange, accept = "" }: Props, chosen: Upload[]): void {
  onChange(
    merged(
      uploads,
      chosen.filter(({ path }) => path.toLowerCase().endsWith(accept)),
    ),
  );
}

export function FileList({ uploads, onChange }: Omit<Props, "label">): VNode | null {
  const [shown, more] = useFirst(uploads, 4);
  if (!uploads.length) return null;
  return (
    <div class="files">
      <ul>
        {shown.map((upload) => (
          <li key={upload.path}>
            <Icon name="file" />
            <span class="name">{upload.path}</span>
            <span class="muted">{scaled(upload.file.size, "B")}</span>
            <IconButton
              icon="cross"
              label={`Remove ${upload.path}`}
              onClick={() => onChange(uploads.filter((each) => each !== upload))}
            />
          </li>
        ))}
      </ul>
      {more}
    </div>
  );
}

interface PickerProps extends Props {
  folder?: boolean;
  children: ComponentChildren;
}

export function FilePicker({ folder, children, ...props }: PickerProps): VNode {
  const { label, accept } = props;
  const input = useRef<HTMLInputElement>(null);
  return (
    <>
      <button type="button" onClick={() => input.current?.click()}>
        {children}
      </button>
      <input
        ref={input}
        type="file"
        aria-label={label}
        accept={accept}
        multiple
        hidden
        {...(folder && { webkitdirectory: true })}
        onChange={({ currentTarget }) => {
          add(props, chosenFiles(currentTarget.files));
          currentTarget.value = ""; // or choosing the same file again would do nothing
        }}
      />
    </>
  );
}

export function DropZone({ title, hint, ...props }: Props & { title: string; hint: string }): VNode {
  const [hovered, setHovered] = useState(false);

  async function drop(event: DragEvent): Promise<void> {
    event.preventDefault();
    setHovered(false);
    if (event.dataTransfer) add(props, await droppedFiles(event.dataTransfer));
  }

  return (
    <div
      class={`drop-zone ${hovered ? "hovered" : ""}`}
      role="group"
      aria-label={props.label}
      onDragOver={(event) => {
        event.preventDefault();
        setHovered(true);
      }}
      onDragLeave={() => setHovered(false)}
      onDrop={drop}
    >
      <span class="emblem">
        <Icon name="upload" />
      </span>
      <strong>{title}</strong>
      <p class="muted">{hint}</p>
      <div class="row">
        <FilePicker {...props} label={`${props.label} files`}>
          Choose files
        </FilePicker>
        <FilePicker {...props} label={`${props.label} folder`} folder>
          Choose a folder
        </FilePicker>
      </div>
      <FileList {...props} />
    </div>
  );
}

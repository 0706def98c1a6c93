// The daemon serves the example. It is sent under a name of its own, by which a copied command knows to fetch it.
import { request } from "../api/client";
import { uploadOf, type Uploads } from "./files";

export const EXAMPLE = { path: "assets/encoder.onnxtxt", name: "graphlathe-example.onnxtxt" };

/** Always the same object, so that a second try counts as the same request. */
let uploads: Uploads | undefined;

export async function exampleUploads(): Promise<Uploads> {
  const file = new File([await (await request(EXAMPLE.path)).blob()], EXAMPLE.name);
  return (uploads ??= { model: [uploadOf(EXAMPLE.name, file)] });
}

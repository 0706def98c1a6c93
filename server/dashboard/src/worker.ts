// Layout runs here, so that it never blocks the page.
import { layOut } from "./graph/layout";
import type { Plan } from "./graph/plan";

addEventListener("message", (event: MessageEvent<Plan>) => postMessage(layOut(event.data)));

import type { ComponentChildren, VNode } from "preact";

/** One part of the side panel. */
export function Part({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      {children}
    </section>
  );
}

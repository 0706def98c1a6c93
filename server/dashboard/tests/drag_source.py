"""A window that offers a path to drag, as a file manager does. It prints what happens to it."""

import sys
from pathlib import Path

import gi

gi.require_versions({"Gdk": "3.0", "Gtk": "3.0"})
from gi.repository import Gdk, Gtk  # noqa: E402

window = Gtk.Window(default_width=80, default_height=80)
window.move(1500, 20)
window.drag_source_set(Gdk.ModifierType.BUTTON1_MASK, [], Gdk.DragAction.COPY)
window.drag_source_add_uri_targets()
window.connect("drag-data-get", lambda _window, _drag, data, *_: data.set_uris([Path(sys.argv[1]).as_uri()]))
for signal in ("map-event", "drag-begin", "drag-end"):
    window.connect(signal, lambda *_, name=signal: print(name, flush=True))
window.show()
Gtk.main()

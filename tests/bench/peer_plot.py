"""The plot of `make bench`: a dot for each model and measure, left of the line where graphlathe is ahead."""

from matplotlib import pyplot, ticker


def save(ratios, path):
    names = list(ratios)[::-1]
    measures = list(ratios[names[0]])
    figure, panels = pyplot.subplots(
        1, len(measures), sharey=True, figsize=(13, 1.2 + 0.24 * len(names)), layout="constrained"
    )
    for panel, measure in zip(panels, measures, strict=True):
        values = [ratios[name][measure] or float("nan") for name in names]
        colours = ["#c2410c" if value > 1 else "#1d4ed8" for value in values]
        panel.hlines(names, 1, values, colors=colours, linewidth=1, alpha=0.4)
        panel.scatter(values, names, c=colours, s=18)
        panel.axvline(1, color="#444", linewidth=0.8)
        panel.set(title=measure, xscale="log")
        panel.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3) if "time" in measure[:4] else (1, 3, 5, 7)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(ticker.NullFormatter())
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("graphlathe over the best peer (run time: over the original); lower is better", fontsize=10)
    figure.savefig(path, dpi=100)

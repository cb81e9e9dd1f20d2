"""Training curves and precision-recall plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from rgbd_data.detector.metrics.average_precision import Scores
from rgbd_data.report.drawing import save_figure

_LINES = ("-", "--", ":", "-.")


def plot_training(rows: Sequence[Mapping[str, float]], path: Path) -> None:
    """The loss, and each set's validation scores, against the step."""
    figure = Figure((10, 4), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    losses.plot([row["step"] for row in rows], [row["loss"] for row in rows])
    losses.set(xlabel="step", ylabel="training loss", yscale="log")
    scored = [row for row in rows if "map" in row]
    for name in (name for name in scored[-1] if name.startswith(("map ", "voc_map50 "))):
        scores.plot([row["step"] for row in scored], [row[name] for row in scored], "o-", label=_plain(name))
    scores.set(xlabel="step", ylabel="validation score", ylim=(0, 1))
    scores.legend(fontsize="small")
    save_figure(figure, path)


def plot_precision_recall(scores: Scores, path: Path) -> None:
    """A curve for each class, at IoU 0.5."""
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplots()
    lines = [
        axes.plot(*one.curve(), _LINES[i // 10 % 4])[0] for i, one in enumerate(scores.per_class.values())
    ]
    names = [f"{_plain(name)} {100 * one.voc_map50:.1f}" for name, one in scores.per_class.items()]
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.set_title(f"VOC mAP at IoU 0.5: {100 * scores.mean('voc_map50'):.1f}")
    figure.legend(lines, names, loc="outside right upper", fontsize="small", ncols=1 + len(names) // 28)
    save_figure(figure, path)


def _plain(text: str) -> str:
    """Escape dollars, between which Matplotlib would read a formula."""
    return text.replace("$", r"\$")

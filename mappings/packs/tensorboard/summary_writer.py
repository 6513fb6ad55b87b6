"""PyTorch's SummaryWriter, on the `tensorboard` package's own event files."""

from __future__ import annotations

import os
import socket
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .summaries import (
    audio_summary,
    histogram_summary,
    image_summary,
    pr_curve_summary,
    summary_array,
    summary_of,
    summary_picture,
    tensor_summary,
)

_MAX_THRESHOLDS = 127  # more would overflow TensorBoard's record


class SummaryWriter:
    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
        *,
        logdir: str | os.PathLike[str] | None = None,  # tensorboardX's name for log_dir
    ) -> None:
        by_default = os.path.join("runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}")
        self.log_dir = self.logdir = log_dir or logdir or by_default
        self._options = max_queue, flush_secs, filename_suffix
        self._files: dict[str, Any] = {}  # by their folder inside log_dir
        self._file("")
        if purge_step is not None:  # TensorBoard hides the steps after a restart
            self._write("", purge_step, None, file_version="brain.Event:2")
            self._write("", purge_step, None, session_log={"status": "START"})

    def _file(self, run: str) -> Any:
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        run = "" if run == "." else run  # TensorBoard reads only the newest file of a folder
        if run not in self._files:
            self._files[run] = EventFileWriter(os.path.join(self.log_dir, run), *self._options)
        return self._files[run]

    def _write(self, run: str, step: Any, walltime: float | None, **content: Any) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        wall_time = time.time() if walltime is None else walltime
        self._file(run).add_event(Event(wall_time=wall_time, step=None if step is None else int(step), **content))

    def _add(self, summary: Any, step: Any, walltime: float | None, run: str = "") -> None:
        self._write(run, step, walltime, summary=summary)

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        number = float(summary_array(scalar_value).item())
        if new_style:
            summary = tensor_summary(tag, np.float64(number) if double_precision else np.float32(number), "scalars")
        else:
            summary = summary_of(tag, simple_value=number)
        self._add(summary, global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Curves share a chart by being one tag in several runs."""
        for tag, value in tag_scalar_dict.items():
            summary = summary_of(main_tag, simple_value=float(summary_array(value).item()))
            self._add(summary, global_step, walltime, run=f"{main_tag.replace('/', '_')}_{tag}")

    def add_tensor(self, tag: str, tensor: Any, global_step: Any = None, walltime: float | None = None) -> None:
        self._add(tensor_summary(tag, summary_array(tensor), "tensor"), global_step, walltime)

    def add_text(self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None) -> None:
        self._add(tensor_summary(f"{tag}/text_summary", [text_string], "text"), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        self._add(histogram_summary(tag, summary_array(values), bins, max_bins), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        self._add(image_summary(tag, summary_picture(summary_array(img_tensor), dataformats)), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: Any = None, close: bool = True, walltime: float | None = None
    ) -> None:
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        pictures = []
        for one in figure if isinstance(figure, list) else [figure]:
            canvas = FigureCanvasAgg(one)
            canvas.draw()
            pictures.append(np.array(canvas.buffer_rgba())[..., :3])
            if close:
                pyplot.close(one)
        self.add_image(tag, np.stack(pictures), global_step, walltime, "NHWC")

    def add_video(
        self, tag: str, vid_tensor: Any, global_step: Any = None, fps: float = 4, walltime: float | None = None
    ) -> None:
        frames = [summary_picture(batch, "NCHW") for batch in summary_array(vid_tensor).swapaxes(0, 1)]
        self._add(image_summary(tag, *frames, fps=fps), global_step, walltime)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Any = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        self._add(audio_summary(tag, summary_array(snd_tensor), sample_rate), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = _MAX_THRESHOLDS,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        thresholds = min(num_thresholds, _MAX_THRESHOLDS)
        weights = 1.0 if weights is None else summary_array(weights)
        summary = pr_curve_summary(tag, summary_array(labels), summary_array(predictions), thresholds, weights)
        self._add(summary, global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        """TensorBoard works the domains out from the runs."""
        from tensorboard.plugins.hparams.summary_v2 import hparams_pb

        run = run_name or str(time.time())
        settings = {name: summary_array(value).item() for name, value in hparam_dict.items() if value is not None}
        self._add(hparams_pb(settings, trial_id=run), global_step, None, run)
        for tag, value in metric_dict.items():
            self._add(summary_of(tag, simple_value=float(summary_array(value).item())), global_step, None, run)

    def add_embedding(
        self,
        mat: Any,
        metadata: Sequence[Any] | None = None,
        label_img: Any = None,
        global_step: int | None = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        from google.protobuf.text_format import MessageToString
        from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

        step = str(global_step or 0).zfill(5)
        inside = f"{step}/{tag.replace('%', '%25').replace('/', '%2f')}"
        folder = Path(self.log_dir, inside)
        folder.mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / "tensors.tsv", summary_array(mat), fmt="%s", delimiter="\t")
        config = ProjectorConfig()
        entry = config.embeddings.add(tensor_name=f"{tag}:{step}", tensor_path=f"{inside}/tensors.tsv")
        if metadata is not None:
            rows = [[label] for label in metadata] if metadata_header is None else [metadata_header, *metadata]
            (folder / "metadata.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), "utf-8")
            entry.metadata_path = f"{inside}/metadata.tsv"
        if label_img is not None:
            pictures = summary_array(label_img)
            sprite = summary_picture(pictures, "NCHW", columns=int(np.ceil(np.sqrt(len(pictures)))))
            sprite.crop((0, 0, sprite.width, max(sprite.size))).save(folder / "sprite.png")
            entry.sprite.image_path = f"{inside}/sprite.png"
            entry.sprite.single_image_dim.extend([pictures.shape[3], pictures.shape[2]])
        with Path(self.log_dir, "projector_config.pbtxt").open("a", encoding="utf-8") as file:
            file.write(MessageToString(config))

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        warnings.warn("add_graph draws TorchScript graphs, so it writes nothing for a Cell.", stacklevel=2)

    def get_logdir(self) -> str | os.PathLike[str]:
        return self.log_dir

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        """Writing again opens a new file."""
        while self._files:
            self._files.popitem()[1].close()

    def __enter__(self) -> SummaryWriter:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

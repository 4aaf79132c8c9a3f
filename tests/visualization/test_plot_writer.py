import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from jink.core.errors import JinkError
from jink.visualization.drawing import draw_lines
from jink.visualization.plot_writer import PlotWriter
from jink.visualization.plots import Plot

DRAW = partial(draw_lines, steps=np.arange(3), values_by_label={"$a$": np.ones(3), "b": np.zeros(3)})
PLOT = Plot("../a/b_c", "<b>title</b>", "time (s)", "height (m)", DRAW)


def test_worker_writes_the_same_files_as_the_calling_process():
    files = []
    for directory, uses_worker in [(Path("local"), False), (Path("worker"), True)]:
        with PlotWriter(directory, writes_pdf=True, uses_worker=uses_worker) as writer:
            writer.submit_plots([PLOT])
            element = writer.write_plot(PLOT)
        files.append({path.name: path.read_bytes() for path in directory.iterdir()})
    assert files[0] == files[1]
    assert files[0].keys() == {"a-b-c.svg", "a-b-c.pdf"}
    assert files[0]["a-b-c.pdf"].startswith(b"%PDF")
    assert ">&lt;b&gt;title&lt;/b&gt;<" in element
    assert ">$a$<" in element


def test_exited_worker_gives_an_error():
    plot = PLOT._replace(draw=partial(sys.exit))
    with PlotWriter(Path("plots"), uses_worker=True) as writer:
        writer.submit_plots([plot])
        with pytest.raises(JinkError, match="exited with code 1"):
            writer.write_plot(plot)


def test_training_process_leaves_matplotlib_to_the_worker(quick_settings):
    program = (
        f"import sys, jink; jink.train('drive', 'table', out='run', threads=2, **{quick_settings})\n"
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert Path("run/plots/policy-map-wall.svg").is_file()

"""Shows pages and progress in the output of a Jupyter notebook's cell."""

import html
import math
import time

_REFRESH_INTERVAL_S = 0.25


def embed_page(page: str, title: str, height_px: int) -> str:
    """Return a resizable `<iframe>` that contains the HTML document `page`.

    The frame has its own origin, so the page's styles and scripts cannot reach the notebook or its server.
    """
    return (
        f'<div style="height: {height_px}px; resize: vertical; overflow: hidden">'
        f'<iframe sandbox="allow-scripts" title="{html.escape(title)}" '
        f'style="width: 100%; height: 100%; border: 0" srcdoc="{html.escape(page)}"></iframe></div>'
    )


class NotebookProgress:
    """A progress bar that updates in place. Unlike Rich's, it needs no `ipywidgets`."""

    def __init__(self) -> None:
        from IPython.display import display

        self._handle = display({"text/plain": ""}, raw=True, display_id=True)
        self._last_refresh_s = -math.inf

    def update_progress(self, fraction: float, status: str, *, force: bool = False) -> None:
        """Show `fraction` and `status`. Unless `force` is set, a call soon after a refresh is skipped."""
        now_s = time.perf_counter()
        if force or now_s - self._last_refresh_s >= _REFRESH_INTERVAL_S:
            self._last_refresh_s = now_s
            markup = f'<progress value="{fraction:.3f}"></progress> <code>{html.escape(status)}</code>'
            self._handle.update({"text/html": markup, "text/plain": f"{fraction:.0%} {status}"}, raw=True)

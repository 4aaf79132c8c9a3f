"""Print a Markdown table row for each fly3d policy, with 1,000 test worlds for each column.

python scripts/fly3d_table.py halls fly3d fly3d-planner runs/fly3d-ppo-0
python scripts/fly3d_table.py scenes fly3d
python scripts/fly3d_table.py cameras fly3d

A cell gives the success rate, the crash rate in parentheses, and the median time to the goal.
"""

import argparse
import math

import jink

COLUMN_SETTINGS = {
    "halls": [
        *({"speed_limit_m_s": limit_m_s} for limit_m_s in (2, 4, 6)),
        {"world": "sealed-hall"},
    ],
    "scenes": [{"world": world} for world in ("empty-room", "dead-end", "forest", "door")],
    "cameras": [
        {"speed_limit_m_s": 2, name: value}
        for name, value in {"camera_rate_hz": 15, "camera_latency_s": 0.05}.items()
    ],
}


def format_cell(evaluation: jink.Evaluation) -> str:
    """Return the rates of `evaluation`, and its median time if any flight succeeded."""
    rates = f"{100 * evaluation['success'].value:.1f} ({100 * evaluation['crashed'].value:.1f})"
    flight_s = evaluation["flight_s"].value
    return rates if math.isnan(flight_s) else f"{rates}, {flight_s:.1f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=COLUMN_SETTINGS)
    parser.add_argument("policies", nargs="+")
    arguments = parser.parse_args()
    for policy in arguments.policies:
        cells = (
            format_cell(jink.evaluate(policy, **settings)) for settings in COLUMN_SETTINGS[arguments.table]
        )
        print(f"| {policy} |", " | ".join(cells), "|")

"""Generates docs/api.md from the docstrings: `python scripts/api_reference.py`."""

from collections.abc import Iterator
from pathlib import Path

import griffe

ROOT = Path(__file__).parents[1]
OUTPUT_PATH = ROOT / "docs" / "api.md"

# The public names beside those of `jink.__all__`, by heading. A module stands for its `__all__`.
PATHS_BY_HEADING = {
    "Results": [
        "training.run.Run",
        "evaluation.result.Evaluation",
        "evaluation.statistics.Estimate",
        "visualization.replay.Replay",
        "evaluation.recording.Recording",
        "studies.api.Findings",
    ],
    "Policies": ["policies.policy.Policy", "policies.runner.PolicyRunner"],
    "Custom tasks": [
        "tasks.plain.PlainTask",
        "tasks.components.QuadrotorDynamics",
        "tasks.components.CarDynamics",
        "tasks.components.RayCaster",
        "tasks.task.Task",
        "tasks.task.Figure",
        "tasks.task.FailureCause",
        "tasks.task.Trajectories",
    ],
    "Learners": ["learners.learner.Learner", "learners.ppo.Ppo", "learners.neural_q.NeuralQ"],
}
# The public members of the classes that also have internal members without an underscore.
MEMBERS_BY_CLASS = {
    "Evaluation": "policy task outcomes episodes independent_episodes failures seconds figures plain",
    "Recording": "episode truth readings outputs policy_info actions rewards outcome",
    "Policy": "name task task_settings dt start",
    "PolicyRunner": "act reset amend outputs notes",
    "Learner": "__init__ learn act",
    "PlainTask": "truth_names readings actions episode_s begin advance read",
    "Task": "name dt_s figures failure_causes judge merit",
    "Ppo": "",
    "NeuralQ": "",
}

INTRODUCTION = """# API reference

`python scripts/api_reference.py` generates this page from the docstrings.
[Python API](python.md) has examples, and [the fields of info](own-tasks.md#the-fields-of-info) are
what a reward function and a Gymnasium program receive.
"""


def generate_reference() -> str:
    """Return the page as Markdown. The source is parsed, and not imported."""
    package = griffe.load("jink", search_paths=[ROOT / "src"], docstring_parser="google")
    blocks = [INTRODUCTION.strip()]
    for heading, paths in ({"Functions": [""]} | PATHS_BY_HEADING).items():
        blocks.append(f"## {heading}")
        for path in paths:
            entry = package[path] if path else package
            for member in [entry[name] for name in entry.exports] if entry.is_module else [entry]:
                blocks.append(f"### `{member.path}`")
                blocks += iter_class_blocks(member) if member.is_class else iter_function_blocks(member)
    return "\n\n".join(blocks) + "\n"


def iter_function_blocks(function: griffe.Function, name: str | None = None) -> Iterator[str]:
    """Yield the signature of `function`, under `name` if given, and then its docstring."""
    parameters = [parameter for parameter in function.parameters if parameter.name not in ("self", "cls")]
    arguments = []
    previous_kind = None
    for parameter in parameters:
        kind = parameter.kind.name
        if kind == "keyword_only" and previous_kind not in ("keyword_only", "var_positional"):
            arguments.append("*")
        prefix = {"var_positional": "*", "var_keyword": "**"}.get(kind, "")
        default = "" if prefix or parameter.default is None else f" = {parameter.default}"
        arguments.append(f"{prefix}{parameter.name}: {parameter.annotation}{default}")
        previous_kind = kind
    argument_list = "".join(f"\n    {argument}," for argument in arguments) + "\n"
    return_type = "" if name else f" -> {function.returns}"
    argument_list = argument_list if len(arguments) > 3 else ", ".join(arguments)
    yield f"```py\n{name or function.name}({argument_list}){return_type}\n```"
    yield from iter_docstring_blocks(function)


def iter_class_blocks(class_: griffe.Class) -> Iterator[str]:
    """Yield the docstring of `class_`, a table of its public attributes, and its public methods."""
    yield from iter_docstring_blocks(class_)
    members = class_.members
    names = [name for name in members if not name.startswith("_")]
    if "__init__" in members and members["__init__"].docstring:
        names.insert(0, "__init__")
    if class_.name in MEMBERS_BY_CLASS:
        names = MEMBERS_BY_CLASS[class_.name].split()
    public_members = [members[name] for name in names]
    if attributes := [member for member in public_members if member.is_attribute]:
        rows = [
            (f"`{member.name}`", f"`{member.annotation}`" if member.annotation else "", get_docstring(member))
            for member in attributes
        ]
        yield format_table(("attribute", "type", "description"), rows)
    for method in [member for member in public_members if member.is_function]:
        is_constructor = method.name == "__init__"
        if not is_constructor:
            yield f"#### `{class_.name}.{method.name}`"
        yield from iter_function_blocks(method, class_.name if is_constructor else None)


def iter_docstring_blocks(entry: griffe.Object) -> Iterator[str]:
    """Yield a paragraph or a table for each section of the docstring of `entry`."""
    if not entry.docstring:
        return
    options = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}
    for section in entry.docstring.parse("google", **options):
        match section.kind.name:
            case "text":
                yield section.value.replace("```python", "```py")  # the tests run the docs' python blocks
            case "parameters":
                rows = [(f"`{parameter.name}`", parameter.description) for parameter in section.value]
                yield format_table(("parameter", "description"), rows)
            case "returns" | "yields":
                yield f"**{section.kind.name.capitalize()}:** {section.value[0].description}"
            case "raises":
                yield from (
                    f"**Raises `{error.annotation}`:** {error.description}" for error in section.value
                )
            case kind:
                raise ValueError(f"the docstring of {entry.path} has a section of the unknown kind {kind}")


def get_docstring(entry: griffe.Object) -> str:
    """Return the docstring of `entry`, or an empty string."""
    return entry.docstring.value if entry.docstring else ""


def format_table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    """Return a Markdown table."""
    cell_rows = [header, ("---",) * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"
        for cells in cell_rows
    )


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_reference(), encoding="utf-8")

"""Generates `jink_policy.h` and `jink_policy.c`."""

import re
from pathlib import Path
from typing import Any

import jax
import jinja2
import numpy as np

from jink.core.array_spec import ArraySpec
from jink.export.c.emitter import emit_program, format_literal
from jink.export.c.lowering import lower_jaxpr
from jink.export.c.program import Program, create_view
from jink.export.tracing import TraceableStep, make_traceable_step
from jink.policies.policy import Policy

FORMAT_VERSION = 1

_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
_C_NAMES = {
    "readings": "observation",
    "memory": "state->memory",
    "actions": "action",
    "next_memory": "state->memory",
}
_MAX_NAME_LENGTH = 40  # with its prefix, a macro stays within the 63 significant characters of C99


def generate_policy_sources(policy: Policy) -> dict[str, str]:
    """Return the text of `jink_policy.h` and `jink_policy.c` for `policy`, by file name.

    Raises:
        JinkError: If the policy uses an operation that has no C translation.
    """
    step = make_traceable_step(policy)
    return generate_step_sources(step, policy.observation_spec, policy.task, policy.dt)


def generate_step_sources(step: TraceableStep, spec: ArraySpec, task: str, dt_s: float) -> dict[str, str]:
    """Return the text of `jink_policy.h` and `jink_policy.c`, by file name.

    Args:
        step: The function to translate.
        spec: The layout of its observation.
        task: The name of the task, for a comment.
        dt_s: The control period.

    Raises:
        JinkError: If `step` uses an operation that has no C translation.
    """
    jaxpr = jax.make_jaxpr(step.function)(*step.inputs.values())
    program = Program()
    arguments = [create_view(array.shape, array.dtype, _C_NAMES[name]) for name, array in step.inputs.items()]
    # Every result is computed before any output is written, since the memory is updated in place.
    results = [program.copy_value(result) for result in lower_jaxpr(program, jaxpr, arguments)]
    for name, result in zip(step.output_names, results, strict=True):
        program.assign_value(create_view(result.shape, np.float32, _C_NAMES[name]), result)
    program.remove_dead_assignments()
    fragments = emit_program(program)
    variables = {
        **fragments._asdict(),
        "format_version": FORMAT_VERSION,
        "task": _make_identifier(task),
        "dt_s": dt_s,
        "observation_size": spec.size,
        "observation_fields": _list_observation_fields(spec),
        "action_size": results[0].indices.size,
        "is_discrete": results[0].dtype.kind != "f",
        "memory_size": step.inputs["memory"].size if "memory" in step.inputs else 0,
        "functions": _list_called_functions("\n".join(fragments.statements)),
    }
    names = ("jink_policy.h", "jink_policy.c")
    return {name: render_template(_TEMPLATE_DIRECTORY / f"{name}.jinja", variables) for name in names}


def render_template(path: Path, variables: dict[str, Any]) -> str:
    """Render the C template at `path`. Its filter `c_float` formats a number as a float literal."""
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["c_float"] = lambda value: format_literal(np.float32(value))
    return environment.from_string(path.read_text(encoding="utf-8")).render(variables)


def _make_identifier(text: str) -> str:
    """Reduce a name that a user chose to characters that are safe in a C identifier or comment."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text)[:_MAX_NAME_LENGTH]


def _list_observation_fields(spec: ArraySpec) -> list[tuple[str, int, int]]:
    """Return a unique macro suffix, the offset and the size of each field of `spec`."""
    fields: dict[str, tuple[str, int, int]] = {}
    for name, field in spec.fields.items():
        suffix = _make_identifier(name).upper()
        while suffix in fields:
            suffix += f"_{spec.get_offset(name)}"
        fields[suffix] = (suffix, spec.get_offset(name), field.size)
    return list(fields.values())


def _list_called_functions(code: str) -> list[str]:
    """Return the definitions in `functions.c` that `code` calls. An unused one would cause a warning."""
    _, *definitions = (_TEMPLATE_DIRECTORY / "functions.c").read_text(encoding="utf-8").strip().split("\n\n")
    return [text for text in definitions if re.findall(r"static \w+ (\w+\()", text)[0] in code]

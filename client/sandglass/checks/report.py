"""What a check found, as text, Markdown or JSON."""

import dataclasses
import re
from dataclasses import dataclass, field
from typing import Any, Literal

Verdict = Literal["fixed", "passed", "not_fixed", "does_not_reproduce", "tests_failed", "setup_failed"]

_VERDICT_TEXTS: dict[Verdict, tuple[str, str]] = {
    "fixed": ("Fixed", "The reproduction fails on the base and passes on the head."),
    "passed": ("Passed", "The tests pass on the head."),
    "not_fixed": ("Not fixed", "The reproduction fails on the base, and on the head too."),
    "does_not_reproduce": (
        "Does not reproduce",
        "The reproduction passes on the base, so it proves nothing.",
    ),
    "tests_failed": ("Tests failed", "The tests fail on the head."),
    "setup_failed": (
        "Set-up failed",
        "The check could not be carried out, so it says nothing of the change.",
    ),
}
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


@dataclass(frozen=True)
class Step:
    side: Literal["base", "head"]
    name: Literal["checkout", "setup", "repro", "test"]
    exit_code: int
    timed_out: bool
    seconds: float
    # The end of the output, with both streams in the order that they were written.
    output: str

    @property
    def result(self) -> str:
        return (
            "timed out" if self.timed_out else f"failed with {self.exit_code}" if self.exit_code else "passed"
        )


@dataclass
class Report:
    repo: str
    base: str
    head: str
    verdict: Verdict = "setup_failed"
    # The commit that each ref resolved to, under the keys "base" and "head".
    commits: dict[str, str] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.verdict in ("fixed", "passed")

    def as_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **dataclasses.asdict(self)}

    def as_text(self) -> str:
        lines = ["{}. {}".format(*_VERDICT_TEXTS[self.verdict]), ""]
        lines += [f"  {step.side}  {step.name:9}{step.result:17}{step.seconds:7.1f}s" for step in self.steps]
        for step in self._steps_to_show():
            lines += ["", f"The end of {step.name} on the {step.side}:", step.output]
        return "\n".join(lines)

    def as_markdown(self) -> str:
        lines = ["### Sandglass check: {}\n\n{}".format(*_VERDICT_TEXTS[self.verdict]), ""]
        for side, commit in self.commits.items():
            lines.append(f"- The {side} is {_as_code(getattr(self, side))}, at {commit[:12]}.")

        lines += ["", "| On | Step | Result | Time |", "|---|---|---|--:|"]
        lines += [
            f"| {step.side} | {step.name} | {step.result} | {step.seconds:.1f} s |" for step in self.steps
        ]
        for step in self._steps_to_show():
            fence = _backticks(step.output, at_least=3)
            summary = f"<details><summary>The end of {step.name} on the {step.side}</summary>"
            lines += ["", summary, "", fence, step.output, fence, "", "</details>"]
        return "\n".join(lines)

    def _steps_to_show(self) -> list[Step]:
        """Returns the steps that failed, or else the step that should have failed."""
        failed = [step for step in self.steps if step.exit_code]
        return [step for step in failed or ([] if self.ok else self.steps[-1:]) if step.output]


def as_plain_text(output: bytes) -> str:
    """Removes escape sequences and control characters, since untrusted code wrote the output."""
    text = _ESCAPE_SEQUENCE.sub("", output.decode(errors="replace")).replace("\r\n", "\n")
    return "".join(c if c.isprintable() or c in "\n\t" else " " for c in text).strip("\n")


def _as_code(text: str) -> str:
    quote = _backticks(text, at_least=1)
    return f"{quote} {' '.join(text.split())} {quote}"


def _backticks(text: str, *, at_least: int) -> str:
    """Returns more backticks than the text has in a row, so that the text cannot end its code block."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])

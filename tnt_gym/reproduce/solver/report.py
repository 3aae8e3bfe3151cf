"""The solver's page, from saved results."""

from typing import Any

from tnt_gym.experiments.pages import markdown_table
from tnt_gym.reproduce.solver.playing import HORIZONS

REFERENCES = {
    ("tiger.original", 2): "19.37",
    ("network", 7): "293.2 to 293.8",
    ("loadunload", 10): "4.563",
    ("4x3", 11): "1.890",
    ("cheese", 11): "3.486",
    ("4x4", 16): "3.733",
    ("heavenhell", 20): "8.641",
    ("heavenhell_2", 20): "0.904",
    ("hallway", 60): "0.503 to 0.558",
    ("hallway2", 92): "0.224 to 0.487",
    ("mit", 204): "0.793 to 0.885",
    ("tag_avoid", 870): "−6.23 to −1.74",
}
"""By a file's name and its number of states."""
CREDIT = (
    "The reference is the best value, or the lower and upper bounds on it that SARSOP (Kurniawati, Hsu and Lee 2008; "
    "APPL at d914110) reached in 10 CPU seconds. It was measured apart, on the files of abaisero/gym-pomdps at "
    "81ffa37, most of which are from Anthony Cassandra's collection. That machine runs MiniSom's winner and update on "
    "a 20×20 map 47,000 times a second."
)


def report(settings: dict[str, Any], results: list[dict[str, Any]]) -> str:
    short, long = (f"{seconds:g} s" for seconds in settings["seconds"])
    header = ["Problem", "States", "Discount", "Reference", f"`value`, {short}", f"`value`, {long}"]
    rows = [_row(result) for result in results]
    parts = [
        "# The solver, given the true model",
        f"Made by `{settings['command']}` on {settings['hardware']}, from [solver.json](solver.json).",
        f"Times are CPU times, without compiling; a solve that has converged stops sooner. Returns are discounted, and "
        f"are the mean and the standard error of {settings['episodes']:,} episodes, each cut after {HORIZONS} / "
        "(1 − discount) steps. The cut takes a thousandth off the return of a task that never ends.",
        markdown_table([*header, f"Return, {long}", "QMDP's return"], rows),
    ]
    return "\n\n".join(parts + [CREDIT] * any(row[3] for row in rows)) + "\n"


def _row(result: dict[str, Any]) -> list[str]:
    decimals = max(4 - len(str(int(abs(result["values"][-1])))), 0)
    figures = [f"{value:z.{decimals}f}" for value in result["values"]]
    figures += [
        f"{result[key]['mean']:z.{decimals}f} ± {result[key]['error']:.{decimals}f}" for key in ("played", "qmdp")
    ]
    reference = REFERENCES.get((result["name"], result["states"]), "")
    facts = [result["name"], f"{result['states']:,}", f"{result['discount']:g}", reference]
    return facts + [figure.replace("-", "−") for figure in figures]

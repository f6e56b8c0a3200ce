"""Makes the tables and the plot again from the JSON of `run.py`. Needs no GPU."""

import argparse
import sys
from pathlib import Path

import tables
from results import Results


def report(results: Results, folder: Path) -> None:
    text = tables.to_markdown(results)
    print(text, flush=True)
    (folder / "tables.md").write_text(text)
    if "sweep" in results.suites and results.cases("sweep"):
        try:
            import plot
        except ModuleNotFoundError as error:
            print(f"no plot: {error}", file=sys.stderr)
        else:
            plot.draw(results, folder / "sweep.svg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("--out", type=Path, help="default: the JSON's folder")
    options = parser.parse_args()
    try:
        results = Results.load(options.json)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"expected the results.json of run.py, found {options.json}: {error}")
    folder = options.out or options.json.parent
    folder.mkdir(parents=True, exist_ok=True)
    report(results, folder)


if __name__ == "__main__":
    main()

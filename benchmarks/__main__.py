"""The command line: python -m benchmarks [--data DIRECTORY] [--eole DIRECTORY] [NAME...]"""

import pkgutil
import platform
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.context import BenchmarkContext
from cswcommon.cli import PATH_TYPE


class Benchmark(NamedTuple):
    """`entry_point` is `module:function`. It is imported on use, as a GPU machine may lack cswgen's optional tools."""

    entry_point: str
    requires_data: bool = False
    runs_by_default: bool = True


BENCHMARKS = {
    "interfaces": Benchmark("benchmarks.interfaces:measure_interfaces"),
    "like": Benchmark("benchmarks.calibration:measure_calibration"),
    "chains": Benchmark("benchmarks.data_stage:compare_tool_chains"),
    "scale": Benchmark("benchmarks.data_stage:measure_scaling"),
    "row-costs": Benchmark("benchmarks.data_stage:measure_row_costs", requires_data=True),
    "alignment-error": Benchmark("benchmarks.alignment_error:measure_alignment_error", requires_data=True),
    "corpus-checks": Benchmark("benchmarks.corpus_checks:measure_damage_detection", requires_data=True),
    "throughput": Benchmark("benchmarks.training:measure_cpu_throughput"),
    "memory": Benchmark("benchmarks.training:measure_peak_memory"),
    "translation": Benchmark("benchmarks.translation:measure_translation_speed"),
    "time-to-quality": Benchmark(
        "benchmarks.training:measure_time_to_quality", requires_data=True, runs_by_default=False
    ),
    "gpu": Benchmark("benchmarks.gpu:measure_gpu_throughput", runs_by_default=False),
    "loader": Benchmark("benchmarks.loading:measure_loader_throughput"),
}


def _get_processor_name() -> str:
    cpuinfo_path = Path("/proc/cpuinfo")
    if cpuinfo_path.exists():
        match = re.search(r"model name\s*: (.*)", cpuinfo_path.read_text())
        if match:
            return match[1]
    return platform.processor()


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option(
    "--data", "data_directory", type=PATH_TYPE, help="The directory of public data. Without it, the text is generated."
)
@click.option("--eole", "eole_environment", type=PATH_TYPE, help="The virtual environment that has eole.")
def main(names: tuple[str, ...], data_directory: Path | None, eole_environment: Path | None) -> None:
    """Run the named benchmarks, or all except time-to-quality (half an hour) and gpu."""
    print(f"Processor: {_get_processor_name()}. Text: {data_directory or 'generated'}.")
    default_names = [name for name, benchmark in BENCHMARKS.items() if benchmark.runs_by_default]
    with tempfile.TemporaryDirectory() as work_directory:
        context = BenchmarkContext(Path(work_directory), data_directory, eole_environment)
        for name in names or default_names:
            benchmark = BENCHMARKS[name]
            if benchmark.requires_data and data_directory is None:
                print(f"{name}: skipped, as it needs --data")
                continue
            print(name, flush=True)
            run_benchmark = pkgutil.resolve_name(benchmark.entry_point)
            run_benchmark(context)


if __name__ == "__main__":
    main()

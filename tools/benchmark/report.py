"""Results as text and as JSON."""

import json
import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from .console import print_table
from .plan import Plan
from .results import Figure, Figures, RowResult, ServerResult
from .rows import FLOOR, Row
from .servers import BATON, version

LEGEND = ("Medians, ± half the range of the rounds. The ratio is requests per second of server CPU,"
          "\nrelative to the best peer.")


def number_text(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or value >= 1000 else f"{value:.2f}"


def figure_text(figure: Figure | None) -> str:
    if figure is None:
        return "-"
    return f"{number_text(figure.median)} {f'±{figure.spread:.0%}':>5}"


def server_line(result: RowResult, server: ServerResult) -> list[str]:
    note = "best peer" if server is result.best_peer else "floor" if server.kind == FLOOR else ""
    size = [f"{server.body_bytes:,.0f}"] if result.row.compressed else []
    return [server.name, figure_text(server.requests_per_second), figure_text(server.cpu_us),
            figure_text(server.p99_ms), *size, figure_text(result.ratio(server)), note]


def print_row(result: RowResult) -> None:
    size = ["body bytes"] if result.row.compressed else []
    lines = [["", "requests/s", "CPU µs/request", "p99 ms", *size, "ratio", ""]]
    lines += [server_line(result, server) for server in result.servers]
    if result.gzip_6_bytes is not None:
        lines.append(["gzip level 6", "", "", "", f"{result.gzip_6_bytes:,.0f}", "", ""])
    print_table(f"{result.row.name}: {result.row.title}", lines)


def verdict(ratio: Figure) -> str:
    if abs(ratio.median - 1) <= ratio.spread * ratio.median:
        return "within noise"
    return "better" if ratio.median > 1 else "WORSE"


def baseline_line(row: Row, server: ServerResult, baseline: ServerResult) -> list[str]:
    ratio = server.ratio_to(baseline)
    return [row.name if server.name == BATON else f"{row.name}, {server.name}",
            figure_text(server.cpu_us), figure_text(baseline.cpu_us), figure_text(ratio),
            verdict(ratio) if len(server.samples) > 1 else "noise unknown"]


def print_against_baseline(results: Sequence[RowResult]) -> None:
    lines = [baseline_line(result.row, server, result.baseline)
             for result in results for server in result.servers
             if result.baseline and server.kind == BATON]
    if lines:
        print_table("Against the baseline: a ratio above 1 is less CPU for a request",
                    [["", "CPU µs/request", "baseline's", "ratio", ""], *lines])


def print_scenario(row: Row, results: Mapping[str, Figures]) -> None:
    lines = [["", *next(iter(results.values()))]]
    lines += [[name, *map(number_text, figures.values())] for name, figures in results.items()]
    print_table(f"{row.name}: {row.title}", lines)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, "
            f"Linux {platform.release()}")


def print_preamble(plan: Plan) -> None:
    print(f"{machine()}, {plan.congestion}; {plan.rounds} × {plan.seconds} s")
    for server in plan.servers:
        if server.version_flag:
            print(f"  {server.name}: {version(server)}")
    print(LEGEND, flush=True)


def server_json(result: RowResult, server: ServerResult) -> dict[str, object]:
    return {
        "requests_per_second": asdict(server.requests_per_second),
        "cpu_us": asdict(server.cpu_us),
        "p99_ms": asdict(server.p99_ms) if server.p99_ms else None,
        "body_bytes": server.body_bytes,
        "ratio": asdict(ratio) if (ratio := result.ratio(server)) else None,
        "ratio_to_baseline": asdict(server.ratio_to(result.baseline)) if result.baseline else None,
        "samples": [asdict(sample) for sample in server.samples],
    }


def row_json(result: RowResult) -> dict[str, object]:
    return {
        "title": result.row.title,
        "best_peer": result.best_peer.name if result.best_peer else None,
        "gzip_6_bytes": result.gzip_6_bytes,
        "servers": {server.name: server_json(result, server) for server in result.servers},
    }


def to_json(plan: Plan, rows: Sequence[RowResult],
            scenarios: Mapping[str, Mapping[str, Figures]]) -> str:
    return json.dumps({
        "machine": machine(),
        "congestion": plan.congestion,
        "rounds": plan.rounds,
        "seconds": plan.seconds,
        "hold_seconds": plan.hold_seconds,
        "versions": {server.name: version(server) for server in plan.servers},
        "rows": {result.row.name: row_json(result) for result in rows},
        "scenarios": scenarios,
    }, indent=2) + "\n"

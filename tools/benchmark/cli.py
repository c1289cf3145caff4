"""The command line, and the order of a run."""

import argparse
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rig import http3

from . import chart, report
from .configs import Site
from .console import BenchError, Skipped, progress
from .measure import measure_row
from .network import use_congestion_control
from .plan import Plan
from .processes import run
from .roots import Roots, scratch_folder
from .rows import BASELINE, CADDY, FLOOR, ONE_SITE, PEERS, ROWS, THREADED_NGINX, Row
from .scenarios import SCENARIOS
from .servers import BATON, Server, all_servers, entrants, speaks_http3

PACKAGE = Path(__file__).resolve().parent
TOOLS = PACKAGE.parent
KINDS = (BATON, ONE_SITE, *PEERS, CADDY, THREADED_NGINX, FLOOR)
EVERY_ROW = (*ROWS, *(scenario.row for scenario in SCENARIOS))


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tools/bench", description="Measure baton beside nginx, H2O and lighttpd: one worker "
        "on one core, load from another, over loopback.",
        epilog="H2O and Caddy take part if they are installed, and nginx in the HTTP/3 rows if it "
        "speaks that. "
        "$BENCH_NGINX and $BENCH_CADDY name other binaries than the ones on the PATH.")
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="rows and scenarios to run (default: all)")
    add("--servers", type=lambda text: text.split(","), default=KINDS, metavar="A,B",
        help=f"any of {', '.join(KINDS)} (default: all)")
    add("--no-peers", dest="servers", action="store_const", const=(BATON,),
        help="run only baton, and the baseline if there is one")
    add("--baseline", type=Path, metavar="PATH",
        help="another baton binary to run in every row, and to compare this build with")
    add("--rounds", type=positive, default=5, metavar="N", help="rounds per row (default: 5)")
    add("--seconds", type=positive, default=1, metavar="N", help="length of a run (default: 1)")
    add("--hold", type=positive, default=10, metavar="N",
        help="seconds that a scenario's clients watch or pause, or its server idles (default: 10)")
    add("--crowd", type=positive, metavar="N",
        help="at most this many connections or sites in a scenario, for a quick trial")
    add("--congestion", metavar="NAME",
        help="TCP's congestion control, such as cubic or bbr (default: the machine's)")
    add("--baton", type=Path, action="append", metavar="PATH",
        help="measure this binary, and install and build nothing; repeat to compare builds")
    add("--json", type=Path, metavar="FILE", help="write every figure and sample")
    add("--svg", type=Path, metavar="FILE", help="write a chart of baton's ratios")
    add("--list", action="store_true", help="list the rows and scenarios")
    add("--show-configs", action="store_true", help="print each server's config for the rows")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    arguments = parser.parse_intermixed_args()
    names = [row.name for row in EVERY_ROW]
    for what, given, known in ("row", arguments.rows, names), ("server", arguments.servers, KINDS):
        for name in given:
            if name not in known:
                parser.error(f"no {what} is called '{name}'; choose from {', '.join(known)}")
    return arguments


def chosen_rows(names: Sequence[str], crowd: int | None) -> list[Row]:
    rows = [row for row in EVERY_ROW if row.name in names or not names]
    return [row if crowd is None or row in ROWS else
            replace(row, title=f"{row.title} (cut down to {crowd:,})",
                    connections=min(row.connections, crowd),
                    extra_sites=min(row.extra_sites, crowd - 1)) for row in rows]


def chosen_servers(kinds: Sequence[str], batons: Sequence[Path], baseline: Path | None,
                   canned: Path) -> list[Server]:
    return [server for server in all_servers(batons, baseline, canned)
            if server.kind in (*kinds, BASELINE)]


def show_configs(rows: Sequence[Row], kinds: Sequence[str]) -> None:
    servers = chosen_servers([kind for kind in kinds if kind != FLOOR], [Path(BATON)], None,
                             Path())
    for row in rows:
        for server in entrants(servers, row):
            print(f"# {row.name}: {server.name}")
            print(server.config(Site(row, Path("ROOT"), Path("DIR"), 8080)))


def set_up_and_build(kinds: Sequence[str]) -> list[Path]:
    subprocess.run([TOOLS / "setup", "bench"], stdout=sys.stderr, check=True)
    if BATON not in kinds:
        return []
    return [Path(subprocess.check_output([TOOLS / "build"], text=True).strip())]


def claim_machine() -> int:
    """Moves this process, and so the load tools, to one core. Returns another for the servers."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise BenchError("two CPUs are needed: one for the server and one for the load")
    os.sched_setaffinity(0, {cores[1]})
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
    return cores[0]


@contextmanager
def attempt(row: Row, failed: list[str]) -> Iterator[None]:
    """One row's failure does not cost a long run its other figures."""
    try:
        yield
    except Skipped as reason:
        print(f"\n{row.name}: skipped: {reason}", flush=True)
    except BenchError as problem:
        progress(f"bench: {problem}")
        failed.append(row.name)


def plan_for(row: Row, plan: Plan) -> Plan:
    if not row.http3:
        return plan
    return replace(plan, servers=list(filter(speaks_http3, entrants(plan.servers, row))))


def measure_all(rows: Sequence[Row], plan: Plan, json: Path | None, svg: Path | None) -> None:
    report.print_preamble(plan)
    scenarios = {scenario.row.name: scenario for scenario in SCENARIOS}
    row_results, scenario_results = [], {}
    failed: list[str] = []
    for row in rows:
        if not entrants((own := plan_for(row, plan)).servers, row):
            continue
        with attempt(row, failed):
            if row.name in scenarios:
                scenario_results[row.name] = scenarios[row.name].measure(row, own)
                report.print_scenario(row, scenario_results[row.name])
            else:
                row_results.append(measure_row(row, own))
                report.print_row(row_results[-1])
    report.print_against_baseline(row_results)
    if json:
        json.write_text(report.to_json(plan, row_results, scenario_results))
    if svg:
        svg.write_text(chart.to_svg(row_results), encoding="utf-8")
    if failed:
        raise BenchError(f"these failed: {', '.join(failed)}")


def benchmark(rows: Sequence[Row], arguments: argparse.Namespace) -> None:
    batons = [path.resolve() for path in arguments.baton or set_up_and_build(arguments.servers)]
    if any(row.http3 for row in rows):
        http3.program()  # It builds faster on all cores.
    server_core = claim_machine()
    congestion = use_congestion_control(arguments.congestion)
    with scratch_folder() as folder:
        canned = folder / FLOOR
        if FLOOR in arguments.servers and any(FLOOR in row.rivals or row.forwarded for row in rows):
            run(["g++", "-std=c++20", "-O2", "-o", str(canned), str(PACKAGE / "canned.cpp")])
        baseline = arguments.baseline and arguments.baseline.resolve(strict=True)
        servers = chosen_servers(arguments.servers, batons, baseline, canned)
        plan = Plan(servers, arguments.rounds, arguments.seconds, arguments.hold, server_core,
                    Roots(folder, rows), congestion)
        measure_all(rows, plan, arguments.json, arguments.svg)


def main() -> int:
    arguments = parse_arguments()
    rows = chosen_rows(arguments.rows, arguments.crowd)
    os.umask(0o022)
    # The servers are in sessions of their own, so only unwinding stops them.
    for stop_signal in signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        if arguments.list:
            print("\n".join(f"{row.name:<12} {row.title}" for row in rows))
        elif arguments.show_configs:
            show_configs(rows, arguments.servers)
        else:
            benchmark(rows, arguments)
    except (BenchError, OSError, subprocess.SubprocessError) as problem:
        progress(f"bench: {problem}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

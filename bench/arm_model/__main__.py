"""Models whole calls on Arm cores without the hardware: python bench/arm_model [JOB...]

It cross-builds this checkout, has QEMU count the blocks of code that each call runs, and has
llvm-mca price them. Caches and branch misses are left out, so no figure here is a measurement.
"""

import argparse
import functools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
STATE = ROOT / "build/emulate/aarch64"
# core: the CPU to emulate, its part number, and the instructions that it decodes in a cycle
CORES = {
    "cortex-a72": ("cortex-a72", 0xD08, 3),
    "neoverse-n1": ("neoverse-n1", 0xD0C, 4),
    "neoverse-v2": ("max", 0xD4F, 8),
}
PEERS = ["onnx", "onnxruntime", "ai-edge-litert", "numkong"]


def set_up(with_peers):
    subprocess.run([ROOT / "scripts/need", "llvm-mca-19:llvm-19", "g++"], check=True)
    subprocess.run([ROOT / "scripts/emulate", "max", "-c", ""], check=True)
    subprocess.run(
        ["g++", "-O2", "-shared", "-fPIC", HERE / "count_blocks.cpp", "-o", STATE / "count_blocks.so"],
        check=True,
    )
    if with_peers and not (STATE / "peers").exists():
        platforms = [f"--platform=manylinux{version}_aarch64" for version in ("_2_28", "_2_27", "2014")]
        options = [
            "-q",
            "--target",
            STATE / "peers",
            "--only-binary=:all:",
            "--python-version=3.11",
            *platforms,
        ]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, *PEERS], check=True, stdout=sys.stderr
        )


def trace(core, arguments):
    """For each call, its description and how often each block ran."""
    cpu, part, _ = CORES[core]
    # The peers tune by /proc/cpuinfo, and QEMU looks in the guest's root first.
    cpuinfo = STATE / "root/proc/cpuinfo"
    cpuinfo.parent.mkdir(exist_ok=True)
    fields = (
        "Features\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU "
        f"variant\t: 0x0\nCPU part\t: {part:#x}\nCPU revision\t: 1\n"
    )
    cpuinfo.write_text("".join(f"processor\t: {i}\n{fields}\n" for i in range(os.cpu_count())))
    with tempfile.NamedTemporaryFile("r") as log:
        settings = {"BLOCK_LOG": log.name, "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(STATE / "peers")}
        guest = subprocess.run(
            [
                ROOT / "scripts/emulate",
                cpu,
                HERE / "guest.py",
                json.dumps([arguments.jobs, arguments.seed, arguments.peers]),
            ],
            env=os.environ | settings | {"EMULATE_QEMU_FLAGS": f"-plugin {STATE / 'count_blocks.so'}"},
            text=True,
            capture_output=True,
        )
        cpuinfo.unlink()
        if guest.returncode:
            sys.exit(guest.stderr)
        spans = [block_counts(span) for span in log.read().split("end\n")[:-1]]
        for description, *both in zip(guest.stdout.splitlines(), spans[::2], spans[1::2], strict=True):
            # A peer's background thread now and then adds its own blocks to a span.
            yield json.loads(description), min(both, key=Counter.total)


def block_counts(span):
    """QEMU ends a block at the end of a page. Those that lack a branch get back the code that follows."""
    code, runs, counts = {}, Counter(), Counter()
    for count, address, *words in (map(int, line.split()) for line in span.splitlines()):
        code[address] = tuple(words)
        runs[address] += count
    for address in sorted(code):
        block, following = code[address], address + 4 * len(code[address])
        is_branch = block[-1] & 0x1C000000 == 0x14000000
        if not is_branch and 0 < runs[address] <= runs[following]:
            block += code[following]
            runs[following] -= runs[address]
        counts[block] += runs[address]
    return +counts


def llvm(tool, text, *options):
    return subprocess.run(
        [f"llvm-{tool}-19", "-mattr=+v8.6a", *options], input=text, text=True, capture_output=True
    ).stdout


@functools.cache
def disassemble(block):
    data = " ".join(hex(byte) for word in block for byte in word.to_bytes(4, "little"))
    return llvm("mc", data, "--disassemble", "-triple=aarch64").splitlines()[1:]


@functools.cache
def price(core, block):
    """Cycles for one pass: simulated for a loop, so that latency counts, else bound by throughput."""
    *body, last = disassemble(block)
    passes = 200 if last.endswith(f"#{-4 * len(body)}") else 1
    if not re.match(r"\s*(b|bl|br|blr|ret|b\.\w+|[ct]bn?z)\b", last):
        body.append(last)
    options = [
        "-mtriple=aarch64",
        f"-mcpu={core}",
        f"-iterations={passes}",
        "-skip-unsupported-instructions=any",
    ]
    report = llvm("mca", "\n".join(body), *options, "-all-views=false", "-summary-view")
    found = re.search(r"Total Cycles:\s+(\S+)" if passes > 1 else r"Block RThroughput:\s+(\S+)", report)
    return float(found[1]) / passes if found else 0.0


def cycles_by_block(core, counts):
    """Blocks that hold under 0.2% of the instructions cost only their decoding."""
    total = sum(count * len(block) for block, count in counts.items())
    return Counter(
        {
            block: count
            * max(
                price(core, block) if count * len(block) > 0.002 * total else 0,
                len(block) / CORES[core][2],
                1,
            )
            for block, count in counts.items()
        }
    )


def report(core, arguments):
    jobs = defaultdict(lambda: defaultdict(dict))
    for (job, label, macs, name), counts in trace(core, arguments):
        jobs[job][label, macs][name] = cycles_by_block(core, counts), counts
    for job, shapes in jobs.items():
        print(f"{job} on {core}, modelled multiply-adds per cycle")
        ratios = []
        for (label, macs), contenders in shapes.items():
            rates = {name: macs / cycles.total() for name, (cycles, _) in contenders.items()}
            print(f"  {label:24}", "  ".join(f"{name} {rate:5.1f}" for name, rate in rates.items()))
            if arguments.peers:
                ratios.append(rates.pop("fastgemm") / max(rates.values()))
            cycles, counts = contenders["fastgemm"]
            for block, cost in cycles.most_common(5 if arguments.profile else 0):
                mix = Counter(line.split()[0] for line in disassemble(block)).most_common(7)
                print(
                    f"    {cost / cycles.total():4.0%} {cost / counts[block]:5.1f} cycles:",
                    *(f"{n}*{op}" for op, n in mix),
                )
        if ratios:
            print(
                "  against the best peer: geometric mean "
                f"{statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x"
            )


parser = argparse.ArgumentParser(prog="bench/arm_model", description=__doc__)
parser.add_argument("jobs", nargs="*", help="jobs of `fastgemm bench`; default: all but top10")
parser.add_argument("--core", choices=CORES, action="append", help="default: all")
parser.add_argument("--peers", action="store_true", help="also model the peers' aarch64 wheels")
parser.add_argument("--profile", action="store_true", help="print fastgemm's costliest blocks")
parser.add_argument("--seed", type=int, help="scale the shapes at random")
arguments = parser.parse_args()
set_up(arguments.peers)
for core in arguments.core or CORES:
    report(core, arguments)

"""Makes the archive of stored formats that tests/unit/test_released.py opens, with a release's own code.

Every file in it is written by that release's commands, from generated data.
"""

import argparse
import getpass
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

BUILT_IN = Path("/tmp/released")  # MLflow stores absolute paths, which the tests replace
GENERATE = """
from photo2strokes.data_shards.synthetic import furniture
photos, sketches = furniture.generate("raw", photos=12, sketches=24)
open("raw/pairs.csv", "w").write("sketch,photo\\n" + "".join(f"{n},{n // 2:05d}.png\\n" for n in range(24)))
"""
TINY = "--data data --size tiny --device cpu --workers 1 --cores 1 --batch 2 --validations 1"


def start(line: str) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "photo2strokes", *line.split(), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def run(line: str) -> dict[str, object]:
    out, err = (process := start(line)).communicate()
    if process.returncode:
        sys.exit(err)
    return dict(json.loads(out))


def stopped(line: str, pattern: str) -> str:
    """Interrupts a run or a sweep once its stderr matches `pattern`, and returns its id."""
    process, log = start(line), ""
    assert process.stderr
    while not re.search(pattern, log) and (more := process.stderr.readline()):
        log += more
    time.sleep(1)
    process.send_signal(signal.SIGTERM)
    log += process.communicate()[1]
    if not (run_id := re.search(r"--resume (\w+)", log)):
        sys.exit(log)
    return run_id[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of the release")
    parser.add_argument("archive", type=Path, help="such as tests/released/0.1.0.tar.xz")
    options = parser.parse_args()
    archive, source = options.archive.resolve(), options.checkout.resolve()
    BUILT_IN.mkdir()
    os.environ.update(PYTHONPATH=str(source), PHOTO2STROKES_HOME=str(BUILT_IN / "home"), LOGNAME="user")
    os.chdir(BUILT_IN)
    assert getpass.getuser() == "user"

    subprocess.run([sys.executable, "-c", GENERATE], check=True)
    inputs = "--photos raw/photos --sketches raw/sketches.ndjson --pairs raw/pairs.csv"
    facts: dict[str, object] = {"data": run(f"pack {inputs} --image-size 64 --max-points 20 --out data")}
    shutil.copy("raw/photos/00003.png", "photo.png")
    for recipe, steps in (("spatial", 60), ("paper", 400)):
        facts[recipe] = run(f"train {TINY} --recipe {recipe} --name {recipe} --steps {steps}")
        run(f"draw photo.png --model models:/{recipe}/1 --out {recipe}.ndjson")
    run("evaluate --data data --model models:/spatial/1 --out report")
    facts["stopped_run"] = stopped(f"train {TINY} --name run --steps 50", "step 10")
    facts["stopped_sweep"] = stopped(f"sweep {TINY} --name sweep --steps 50 --trials 2 --at-once 1", "2 .*: Training")
    Path("facts.json").write_text(json.dumps(facts, indent=1))

    finished = list(Path("home").glob("artifacts/*/artifacts/checkpoints"))  # their models stay, in the registry
    for unneeded in (Path("raw"), Path("home/judges"), *finished, *(Path("home/runs", f.parts[2]) for f in finished)):
        shutil.rmtree(unneeded)
    with tarfile.open(archive, "w:xz", preset=9) as tar:
        tar.add(".")
    shutil.rmtree(BUILT_IN)


if __name__ == "__main__":
    main()

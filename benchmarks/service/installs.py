"""Install outside the checkout, from a wheel, from a git+file:// URL and as the client alone, and fit with each.

It installs the last commit, and needs the package index.
"""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
from harness import conclude, scratch

from serving import TRUE_K, Server, spring_data

ROOT = Path(__file__).resolve().parents[2]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def install(venv, *requirements):
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--quiet", "-c", ROOT / "constraints.txt", *requirements)
    return venv / "bin/coeffit"


def fits(name, folder, command, *flags):
    output = run(command, "fit", "damped-oscillator", "spring.csv", "--json", "--out", name, *flags, cwd=folder)
    k = json.loads(output)["parameters"]["k"]
    print(f"{name}: k = {k['estimate']:.4f} ± {k['stderr']:.4f}")
    return abs(k["estimate"] - TRUE_K) < 4 * k["stderr"]


def main():
    url = f"git+{ROOT.as_uri()}"
    with scratch() as folder:
        pd.DataFrame(spring_data()).rename(columns={"position": "u"}).to_csv(folder / "spring.csv", index=False)
        run("git", "clone", "--quiet", ROOT, folder / "clone")
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, folder / "clone")
        whole = install(folder / "whole", *folder.glob("*.whl"))
        holds = [fits("wheel", folder, whole)]
        run(whole.with_name("pip"), "uninstall", "--quiet", "--yes", "coeffit")
        holds.append(fits("git", folder, install(folder / "whole", url)))
        alone = install(folder / "alone", f"{url}#subdirectory=clients/python")
        holds.append("torch" not in run(alone.with_name("pip"), "freeze"))
        with Server(folder / "server", command=whole) as server:
            holds.append(fits("client", folder, alone, "--server", server.address))
    conclude(all(holds))


if __name__ == "__main__":
    main()

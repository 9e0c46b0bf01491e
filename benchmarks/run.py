"""Reproduces every figure in docs/benchmarks.md. The peers get environments of their own under .venv-peers/.

    python benchmarks/run.py FOLDER [SECTION...]

FOLDER has `minutes/`, with HistData's USD/JPY for 2015 to 2020 as HISTDATA_COM_MT_USDJPY_M1<year>.zip, and `hours/`,
with OANDA's hourly bids and asks.
All sections together take about two hours on two cores. Run nothing else meanwhile.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = {
    "peers": ["torch==2.13.0", "stable-baselines3", "sbx-rl", "gym-anytrading"],
    "keras-rl2": ["tensorflow==2.12.*"],  # needs Python 3.10 or 3.11
}
IN_SB3 = ("dqn", "a2c", "ddpg", "td3", "ppo", "sac")
ENVIRONMENT = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}


def python_for(library):
    if library == "kerasrl_fx":
        return sys.executable
    name = "keras-rl2" if library == "keras-rl2" else "peers"
    home = HERE.parent / ".venv-peers" / name
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "-q", *PEERS[name], "-e", HERE.parent], check=True)
        (home / "ready").touch()
    return home / "bin/python"


def measure(library, script, *arguments, one_core=False):
    command = [*(["taskset", "-c", "0"] if one_core else []), python_for(library), HERE / script, *map(str, arguments)]
    output = subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(script, *arguments, json.loads(output.splitlines()[-1]), flush=True)


def agents(data):
    for algorithm in ("dqn", "ddpg"):
        measure("keras-rl2", "agent_speed.py", "keras-rl2", algorithm, 1)
        for nb_envs in (1, 32):
            for library in ("kerasrl_fx", "sbx", "sb3"):
                measure(library, "agent_speed.py", library, algorithm, nb_envs)
    for library in ("kerasrl_fx", "sb3"):
        measure(library, "agent_speed.py", library, "images")


def market(data):
    measure("peers", "market_speed.py", data[2019])


def control(data):
    for agent in (*IN_SB3, "a3c", "bootstrapped-dqn", "sarsa", "reinforce", "qac", "cem", "naf"):
        for library in ("kerasrl_fx", "sb3") if agent in IN_SB3 else ("kerasrl_fx",):
            measure(library, "control.py", library, agent, *range(5), one_core=True)


def edge(data):
    for section in ("planted", "limited", "noise"):
        measure("kerasrl_fx", "edge.py", section)
    for library in ("kerasrl_fx", "sb3", "sbx"):
        measure(library, "edge.py", "race", library, one_core=True)


def entry_points(data):
    for arguments in (
        ["commands"],
        ["calls"],
        ["networks"],
        ["baskets"],
        ["rules"],
        ["default"],
        ["default", data[2019]],
    ):
        measure("kerasrl_fx", "entry_points.py", *arguments)
    measure("keras-rl2", "keras_rl2_fold.py", data[2019])


def verdicts(data):
    measure("kerasrl_fx", "verdicts.py")


def real_prices(data):
    subprocess.run([sys.executable, HERE / "real_prices.py", data[2019].parents[1]], check=True)


def faint_edges(data):
    subprocess.run([sys.executable, HERE / "faint_edges.py", "--data", data[2019].parents[1]], check=True)


if __name__ == "__main__":
    sections = {
        each.__name__: each
        for each in (agents, market, control, edge, verdicts, entry_points, faint_edges, real_prices)
    }
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(sections):
        sys.exit(f"{__doc__}\nSections: {', '.join(sections)}")
    files = {2019: Path(sys.argv[1], "minutes/HISTDATA_COM_MT_USDJPY_M12019.zip").resolve()}
    for name in sys.argv[2:] or sections:
        sections[name](files)

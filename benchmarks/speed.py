"""Every timing, one after another. Run it on a quiet machine.

python benchmarks/speed.py
"""

import subprocess
import sys
from pathlib import Path

SCRIPTS = ("starter", "int8", "commands", "features", "camera_speed", "training_speed", "training_memory", "scale")

if __name__ == "__main__":
    for name in SCRIPTS:
        print(f"\n## {name}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)

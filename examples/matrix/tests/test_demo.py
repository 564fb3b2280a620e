import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[1] / "src/demo.py"


def test_the_demos_conversation_survives_the_restart():
    done = subprocess.run([sys.executable, DEMO], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    prompt = done.stdout.partition("This is what its model was given")[2]
    assert "Thursday" in prompt
    assert "tulip" not in prompt

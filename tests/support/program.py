"""A program that repeats a cue, and makes the mistake that its argument names. Run it as a script."""

import os
import random
import subprocess
import sys
import time

mistake = sys.argv[1] if len(sys.argv) > 1 else ""


def say(line):
    if mistake == "loose":
        line = "  " + line.replace(" ", "   ").replace("1.0", "1.0D+00") + " \r"
    sys.stdout.write(line + ("" if mistake == "newline" and "result" in line else "\n"))
    if mistake != "flush":
        sys.stdout.flush()


def result(reward, done, cue):
    return {
        "count": f"a3c result {reward} {done} {cue} 0.5",
        "comma": f"a3c result {reward} {done} 0 {cue} 0,5",
        "wrap": f"a3c result {reward} {done} 0 {cue}\n 0.5",
        "prefix": f"result {reward} {done} 0 {cue} 0.5",
        "long": "a3c result " + "1 " * 2**23 * (mistake == "long"),
    }.get(mistake, f"a3c result {reward} {done} 0 {cue} 0.5 index={os.environ.get('A3C_INDEX', -1)}")


def main():
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115 (buffered, whatever PYTHONUNBUFFERED says)
    say("starting up")
    if mistake == "crashes":
        subprocess.Popen(["sleep", "600"])
    if mistake == "arguments":
        with open("arguments", "w") as file:
            file.write(repr([*sys.argv[2:], os.listdir(os.environ["A3C_SCRATCH"])]))
    say("a3c observations 2\na3c actions discrete 2")
    cue = steps = 0
    for line in sys.stdin:
        verb, *values = line.split()
        if verb == "reset":
            random.seed(int(values[0]))
            cue, steps = random.randrange(2), 0
            say(f"a3c start {cue} 0.5")
        elif verb == "step":
            if mistake == "exit":
                sys.exit("the mesh is missing")
            if mistake == "crashes" and random.SystemRandom().random() < 1 / 200:
                os.abort()
            if mistake == "hangs" and not os.path.exists("hung"):
                open("hung", "w").close()
                time.sleep(600)
            if mistake == "slow" and not steps:
                time.sleep(1.5)
            reward, cue, steps = float(int(values[0]) == cue), random.randrange(2), steps + 1
            say(result(reward, int(steps == 10), cue))


if __name__ == "__main__":
    main()

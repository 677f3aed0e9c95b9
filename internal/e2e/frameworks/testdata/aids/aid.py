import os
import time


def saw(name, suffix=""):
    with open(os.environ["SEEN"] + suffix, "a", encoding="utf-8") as seen:
        seen.write(f"{name}\n")


def note(text):
    saw(text, ".notes")


def first(name):
    try:
        os.mkdir(f"{os.environ['MARKS']}/{name}")
    except FileExistsError:
        return False
    return True


def gate(name):
    first(f"at-{name}")
    while not os.path.exists(f"{os.environ['MARKS']}/open-{name}"):
        time.sleep(0.02)

"""The tests, in a folder for each package."""

from pathlib import Path

TESTS = Path(__file__).parent
ROOT, STORED, CASES = TESTS.parent, TESTS / "stored", TESTS / "cases"

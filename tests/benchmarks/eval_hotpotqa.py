"""A real model's accuracy on HotpotQA with research over the set's corpus, beside its accuracy with none.

The model is any OpenAI-compatible server; --slots is how many calls it takes at once. The same --home again resumes.

python -m tests.benchmarks.eval_hotpotqa --data DIR --home DIR --api-base URL [--model NAME] [--slots N] [--limit N]
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

CONFIG = """[providers.local]
model = {model}
api_base = {api_base}
context_window = 4096
input_price = 0.0
output_price = 0.0
concurrency = {slots}
request_timeout = 3600
"""


def write_corpus(source, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with source.open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            if not (path := folder / f"{row['id']}.md").exists():
                path.write_text(f"# {row['title']}\n\n{row['text']}\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--api-base", required=True)
    parser.add_argument("--model", default="openai/smollm2")
    parser.add_argument("--slots", type=int, default=1)
    parser.add_argument("--limit", type=int, default=20)
    args = parser.parse_args()
    data, home = args.data / "qa" / "hotpotqa", args.home.resolve()
    write_corpus(data / "corpus.jsonl", home / "corpus")
    config = CONFIG.format(model=json.dumps(args.model), api_base=json.dumps(args.api_base), slots=args.slots)
    (home / "config.toml").write_text(config)
    command = [sys.executable, "-m", "deepresearch_cli", "eval", data / "questions.jsonl", "-p", "local", "--baseline"]
    command += ["--docs", home / "corpus", "--depth", "quick", "--limit", str(args.limit), "--csv", home / "trials.csv"]
    sys.exit(subprocess.call(command, env=os.environ | {"DEEPRESEARCH_HOME": str(home)}))


if __name__ == "__main__":
    main()

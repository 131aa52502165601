"""Compares Surefit's tokens, outputs and fine-tuning with those of transformers on PyTorch.

Each check prints its figures, and the exit status is 1 if any is out of bounds.
"""

import argparse
import csv
import json
import math
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

Rows = list[tuple[str, int]]

SAMPLES = [
    "Crème brûlée à São Paulo, İstanbul ǅ ẞ ΟΔΥΣΣΕΥΣ tiếng Việt",
    "北京大学の学生です。한국어 문장 ｆｕｌｌ 𠀀",  # noqa: RUF001
    "👍🏽 great❤️ 👨‍👩‍👧 🇫🇷",
    "a[SEP]b [MASK] [mask] [PAD][UNK] ##ing",
    "x" * 100 + " " + "é" * 101,
    "",
    "it's we'LL  they've \n\n <mask> a<s>b  ",
]
RULES: list[dict[str, bool]] = [
    {"do_lower_case": True},
    {"do_lower_case": False},
    {"do_lower_case": True, "strip_accents": False, "tokenize_chinese_chars": False},
    {"do_lower_case": False, "strip_accents": True},
]
BYTE_PAIR_RULES = [{"add_prefix_space": False}, {"add_prefix_space": True}]


def read_rows(path: Path) -> Rows:
    with path.open(newline="", encoding="utf-8") as file:
        rows = [(row["text"], row["label"]) for row in csv.DictReader(file)]
    classes = sorted({label for _, label in rows})
    random.Random(0).shuffle(rows)
    return [(text, classes.index(label)) for text, label in rows]


def write_rows(path: Path, rows: Rows) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def judge(passed: bool, line: str) -> bool:
    print("ok  " if passed else "FAIL", line, flush=True)
    return passed


class Checks:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(options.folder)
        self.test = read_rows(options.imdb / "test.csv")

    def surefit(self, *arguments: object) -> Any:
        command = [self.options.build / "surefit", *arguments, "--json"]
        command += ["--device", self.options.device]
        return json.loads(subprocess.check_output([str(word) for word in command]))

    def classifier(self, **config: float) -> Any:
        torch.manual_seed(self.options.seed)
        kind = transformers.AutoModelForSequenceClassification
        return kind.from_pretrained(self.options.folder, **config)

    def saved(self, model: Any, name: str) -> Path:
        model.save_pretrained(self.scratch / name)
        self.tokenizer.save_pretrained(self.scratch / name)
        return self.scratch / name

    def encode(self, rows: Rows, length: int) -> Any:
        texts = [text for text, _ in rows]
        return self.tokenizer(
            texts, padding=True, truncation=True, max_length=length, return_tensors="pt"
        )

    def logits(self, model: Any, rows: Rows, length: int) -> Any:
        with torch.inference_mode():
            batches = (self.encode(rows[i : i + 32], length) for i in range(0, len(rows), 32))
            return torch.cat([model.eval()(**batch).logits for batch in batches]).numpy()

    def logit_gap(self, folder: Path, model: Any, rows: Rows, length: int) -> float:
        data, out = write_rows(self.scratch / "inputs.csv", rows), self.scratch / "logits.npy"
        self.surefit("predict", folder, "--data", data, "--out", out, "--text-length", length)
        return float(np.abs(np.load(out) - self.logits(model, rows, length)).max())

    def fine_tune(self, model: Any, batches: list[Rows], length: int, rate: float) -> list[float]:
        """The command's recipe, as it is written with PyTorch."""
        weights = list(model.parameters())
        groups = [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": 0.01},
            {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0},
        ]
        optimizer = torch.optim.AdamW(groups, rate, fused=True)
        steps = len(batches)
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
        losses = []
        for step, batch in enumerate(batches, 1):
            for group in optimizer.param_groups:  # Keras adds epsilon before correcting the bias.
                group["eps"] = 1e-8 / math.sqrt(1 - 0.999**step)
            labels = torch.tensor([label for _, label in batch])
            loss = model.train()(**self.encode(batch, length), labels=labels).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            losses.append(loss.item())
        return losses

    def same_ids(self, what: str, texts: list[str], folder: Path, length: int = 10**6) -> bool:
        listed = self.scratch / "texts.json"
        listed.write_text(json.dumps(texts))
        command = [self.options.build / "surefit_tokens", folder, listed, str(length)]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        start = time.perf_counter()
        expected = tokenizer(texts, truncation=True, max_length=length)["input_ids"]
        seconds = time.perf_counter() - start
        ours = [[int(word) for word in line.split()] for line in done.stdout.splitlines()]
        wrong = [text for text, a, b in zip(texts, ours, expected, strict=True) if a != b]
        return judge(
            not wrong,
            f"ids of {what}: {len(wrong)} of {len(texts)} differ {wrong[:5]!a}; "
            f"{done.stderr.strip()} s, transformers {seconds:.2f} s",
        )

    def tokens(self) -> bool:
        folder = self.options.folder
        reviews = [text for text, _ in self.test]
        passed = self.same_ids("the test reviews", reviews, folder)
        passed &= self.same_ids("cut reviews", reviews[:1000], folder, 128)

        # Unicode 15, which utf8proc has from version 2.8, has no character in the planes left out.
        codes = [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200), 0x10FFFD]
        every = [" ".join(f"a{chr(c)}b" for c in codes[i : i + 4]) for i in range(0, len(codes), 4)]
        draw = random.Random(0)
        pools = [list(sample) for sample in SAMPLES if sample]
        pools += [SAMPLES[3].split(), sorted(self.tokenizer.vocab), [chr(c) for c in range(0x3000)]]
        mixed = ["".join(draw.choice(draw.choice(pools)) for _ in range(20)) for _ in range(5000)]
        for rules in BYTE_PAIR_RULES if "Roberta" in type(self.tokenizer).__name__ else RULES:
            transformers.AutoTokenizer.from_pretrained(folder, **rules).save_pretrained(
                self.scratch
            )
            passed &= self.same_ids(f"Unicode with {rules}", SAMPLES + every + mixed, self.scratch)
        return passed

    def outputs(self) -> bool:
        # A head of random unit vectors shows the encoder's own error, at its own scale.
        model = self.classifier(num_labels=64)
        torch.nn.init.orthogonal_(getattr(model.classifier, "out_proj", model.classifier).weight)
        rows = [(text[: 40 * 2**i].strip(), label) for i, (text, label) in enumerate(self.test[:8])]
        rows += [(text, 0) for text in SAMPLES[:3]]
        gap = self.logit_gap(self.saved(model, "outputs"), model, rows, 128)
        return judge(gap < 1e-4, f"outputs differ by {gap:.1e}")

    def steps(self) -> bool:
        config = transformers.AutoConfig.from_pretrained(self.options.folder).to_dict()
        model = self.classifier(**{key: 0.0 for key in config if "dropout" in key})
        rows = [
            (text[: 60 + 20 * i].strip(), label) for i, (text, label) in enumerate(self.test[:8])
        ]
        data, out = write_rows(self.scratch / "batch.csv", rows), self.scratch / "stepped"
        flags = f"--epochs 3 --validation-split 0 --text-length 32 --batch-size {len(rows)}"
        run = self.surefit(
            "train", self.saved(model, "steps"), "--data", data, "--out", out, *flags.split()
        )
        ours, theirs = run["history"]["loss"], self.fine_tune(model, [rows] * 3, 32, 5e-5)
        gap = np.abs(np.subtract(ours, theirs)).max()
        passed = judge(gap < 1e-4, f"losses {np.round(ours, 5)} differ by {gap:.1e}")
        return passed & self.reloads(out, rows, 32)

    def reloads(self, folder: Path, rows: Rows, length: int) -> bool:
        kind = transformers.AutoModelForSequenceClassification
        model, notes = kind.from_pretrained(folder, output_loading_info=True)
        gap = self.logit_gap(folder, model, rows, length)
        passed = gap < 1e-4 and not any(notes.values())
        passed = judge(passed, f"transformers loads ours: {notes}; logits differ by {gap:.1e}")
        texts = SAMPLES + [text for text, _ in rows]
        again = transformers.AutoTokenizer.from_pretrained(folder)
        return passed & judge(again(texts) == self.tokenizer(texts), "and its tokenizer")

    def accuracy(self) -> bool:
        options, length, size = self.options, 128, 16
        train = read_rows(options.imdb / "train.csv")[: options.train_rows]
        test = self.test[: options.test_rows]
        flags = f"--epochs 1 --validation-split 0 --batch-size {size} --seed {options.seed}"
        data = ["--data", write_rows(self.scratch / "reviews.csv", train)]
        data += ["--test", write_rows(self.scratch / "held.csv", test)]
        run = self.surefit(
            "train", options.folder, *data, *flags.split(), "--out", self.scratch / "tuned"
        )
        steps = math.ceil(len(train) / size)
        ours, our_seconds = run["test"]["accuracy"], run["us_per_step"] * steps / 1e6

        model = self.classifier()
        random.Random(options.seed).shuffle(train)
        start = time.perf_counter()
        self.fine_tune(
            model, [train[i * size : (i + 1) * size] for i in range(steps)], length, 5e-5
        )
        seconds = time.perf_counter() - start
        theirs = np.mean(self.logits(model, test, length).argmax(1) == [y for _, y in test])
        return judge(
            ours > theirs - 0.015,
            f"accuracy {ours:.2%} after {our_seconds:.0f} s ({run['seconds']:.0f} s in all); "
            f"PyTorch {theirs:.2%} after {seconds:.0f} s ({time.perf_counter() - start:.0f} s)",
        ) & self.reloads(self.scratch / "tuned", test[:8], length)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a BERT, DistilBERT or RoBERTa folder")
    parser.add_argument("imdb", type=Path, help="holds train.csv and test.csv, of text and label")
    parser.add_argument("checks", nargs="+", choices=["tokens", "outputs", "steps", "accuracy"])
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--device", default="cpu", help="Surefit's; PyTorch runs on the CPU")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--train-rows", type=int, default=1500)
    parser.add_argument("--test-rows", type=int, default=2000)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        checks = Checks(options, Path(scratch))
        results = [getattr(checks, name)() for name in options.checks]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

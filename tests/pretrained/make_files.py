"""Writes files/: tiny BERT folders, and what transformers makes of them. Run in this folder."""

import csv
import json
import random
import string
from pathlib import Path

import tokenizers
import torch
import transformers
from safetensors.torch import save_file

FILES = Path("files")
WORDS = "good bad dull fine film the a is not un ##believ ##able ##s ##ing cafe café Café Good"
OTHERS = "é ##é ß σ ##σ ##ς ο ##ο ##\u0307 北 京 ##京 ᄒ ##ᅡ ##ᆫ の 👍 ##👍 . , ! $ ' [ ] # “ 。"  # noqa: RUF001
TOKENS = ["[UNK]", "[CLS]", "[PAD]", "[SEP]", "[MASK]", *WORDS.split(), *OTHERS.split()]
TOKENS += [*string.ascii_lowercase[1:], *(f"##{letter}" for letter in string.ascii_lowercase)]
TEXTS = [
    "",
    "The film isn't UNBELIEVABLE, Good!",
    "Café café cafe\u0301 İ ẞ ΟΣ",
    "北京の“한”。👍👍 good👍🏽",
    "a[SEP]b[MASK] [mask] ##ing $5 New Token newtokens <x>",
    "go\u200bod\0\ufffd\x7f\x0bs\u00a0bad\u2028a\tb\u0890c a\u2e4fb a\u166db",
    "b" * 100 + " " + "é" * 101,
]
BYTE_PAIR_TEXTS = [
    "The film isn't good, it's  BAD; we'LL've",
    " café 北京 👍 1999½ ?!",
    "a \n\n b\t\tgood\u00a0 <mask> bad</s>  ",
    "aaaaaaa ababab",
    "",
]
RULES = [
    {},
    {"do_lower_case": False},
    {"strip_accents": False, "tokenize_chinese_chars": False},
    {"do_lower_case": False, "strip_accents": True, "truncation_side": "left"},
]
CLASSES = ["bad", "dull", "good"]


def tokenizer_with(**rules):
    return transformers.BertTokenizer({token: i for i, token in enumerate(TOKENS)}, **rules)


def token_cases():
    for rules in RULES:
        tokenizer = tokenizer_with(**rules)
        tokenizer.add_tokens(["New Token", "newtok"])
        tokenizer.add_tokens(["<x>"], special_tokens=True)
        added = {i: token.__getstate__() for i, token in tokenizer.added_tokens_decoder.items()}
        yield {
            "config": json.dumps(
                {**rules, "added_tokens_decoder": {i: added[i] for i in added if i > 4}}
            ),
            "ids": tokenizer(TEXTS)["input_ids"],
            "cut": tokenizer(TEXTS, truncation=True, max_length=6)["input_ids"],
        }


def three_losses(model, batch):
    weights = list(model.parameters())
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": 0.01},
        {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, 0.01)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, 3)
    for _ in range(3):
        loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        yield loss.item()


def byte_pair_tokenizer():
    """It is learnt from the texts, but holds only the bytes that it needs, to keep it small."""
    learnt = tokenizers.Tokenizer(tokenizers.models.BPE())
    learnt.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=120, special_tokens=special)
    learnt.train_from_iterator([*BYTE_PAIR_TEXTS, WORDS], trainer)
    model = json.loads(learnt.to_str())["model"]
    return transformers.RobertaTokenizer(
        model["vocab"],
        [tuple(pair) for pair in model["merges"]],
        mask_token=tokenizers.AddedToken("<mask>", lstrip=True, special=True),
    )


def relatives():
    torch.manual_seed(1)
    both = {"max_position_embeddings": 66, "id2label": dict(enumerate(CLASSES))}
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 4}
    distilled = transformers.DistilBertConfig(
        vocab_size=len(TOKENS), hidden_dim=6, pad_token_id=2, **sizes, **both
    )
    robust = transformers.RobertaConfig(
        vocab_size=120, intermediate_size=6, type_vocab_size=1, **sizes, **both
    )
    for config, tokenizer in [(distilled, tokenizer_with()), (robust, byte_pair_tokenizer())]:
        model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
        for weight in model.parameters():
            weight.data += 0.5 * torch.randn_like(weight)
        model.save_pretrained(FILES / config.model_type)
        tokenizer.save_pretrained(FILES / config.model_type)
        joined = FILES / config.model_type / "tokenizer.json"
        joined.write_text(json.dumps(json.loads(joined.read_text()), ensure_ascii=False) + "\n")
        batch = tokenizer(BYTE_PAIR_TEXTS, padding=True, return_tensors="pt")
        logits = model(batch["input_ids"], batch["attention_mask"]).logits
        yield (
            config.model_type,
            {
                "ids": batch["input_ids"].flatten().tolist(),
                "logits": [round(x, 6) for x in logits.flatten().tolist()],
            },
        )


def main():
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(TOKENS),
        hidden_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=12,
        max_position_embeddings=64,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        pad_token_id=2,
        id2label=dict(enumerate(CLASSES)),
    )
    model = transformers.BertForSequenceClassification(config)
    for weight in model.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    tokenizer = tokenizer_with()
    model.save_pretrained(FILES / "tiny")
    tokenizer.save_pretrained(FILES / "tiny")
    (FILES / "vocab.txt").write_text("".join(f"{token}\n" for token in TOKENS))

    draw = random.Random(0)
    labels = [i % 3 for i in range(12)]
    texts = [
        f"{CLASSES[y]}, " + "the film " * draw.choice([1, 3, 12, 40]) + CLASSES[y] for y in labels
    ]
    with (FILES / "reviews.csv").open("w", newline="") as file:
        rows = zip(texts, (CLASSES[y] for y in labels), strict=True)
        csv.writer(file, lineterminator="\n").writerows([("review", "verdict"), *rows])
    batch = tokenizer(texts, padding=True, truncation=True, max_length=64, return_tensors="pt")
    expected = {
        "texts": TEXTS,
        "tokens": list(token_cases()),
        "logits": [round(x, 6) for x in model(**batch).logits.flatten().tolist()],
        "losses": list(three_losses(model, {**batch, "labels": torch.tensor(labels)})),
        "relatives": {"texts": BYTE_PAIR_TEXTS, **dict(relatives())},
    }
    (FILES / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")

    values = torch.tensor([[1.5, -2.0, 0.0], [0.25, 96.0, -1024.0]])
    kinds = ["float32", "float16", "bfloat16", "float64", "float8_e5m2"]
    tensors = {kind: values.to(getattr(torch, kind)).clone() for kind in kinds}
    tensors |= {"scalar": torch.tensor(7), "empty": torch.zeros(0, 3)}
    save_file(tensors, FILES / "dtypes.safetensors")


if __name__ == "__main__":
    main()

"""Writes bert.json: what `transformers` computes with a tiny BERT, and how PyTorch trains it.

python tests/models/make_bert.py
"""

import json
from pathlib import Path

import torch
from transformers import BertConfig, BertForSequenceClassification

CONFIG = {
    "vocab_size": 9,
    "hidden_size": 6,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 5,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "max_position_embeddings": 6,
    "layer_norm_eps": 1e-3,
    "pad_token_id": 1,
}
IDS = torch.tensor([[2, 0, 8, 4, 3], [2, 7, 3, 1, 1], [2, 3, 1, 1, 1]])
TYPES = torch.tensor([[0, 0, 1, 1, 1], [0, 1, 1, 0, 0], [0, 0, 0, 0, 0]])
LABELS = torch.tensor([2, 0, 1])
REAL = IDS.ne(CONFIG["pad_token_id"])


def array(values):
    return {"shape": values.shape, "values": [round(x, 7) for x in values.flatten().tolist()]}


def classifier(activation="gelu"):
    model = BertForSequenceClassification(BertConfig(**CONFIG, num_labels=3, hidden_act=activation))
    torch.manual_seed(0)
    for weight in model.double().parameters():
        weight.data = (torch.randn_like(weight) * 0.7).round(decimals=2)
    return model


def losses(model):
    optimizer = torch.optim.AdamW(model.parameters(), 0.01, eps=1e-12, weight_decay=0.1)
    for _ in range(4):
        optimizer.zero_grad()
        loss = model(IDS, REAL, TYPES, labels=LABELS).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        yield loss.detach()


model = classifier()
encoded = model.bert(IDS, REAL, TYPES)
model(IDS, REAL, TYPES, labels=LABELS).loss.backward()
record = {
    "config": CONFIG,
    "ids": array(IDS),
    "types": array(TYPES),
    "labels": array(LABELS),
    "weights": {name: array(weight) for name, weight in model.named_parameters()},
    "gradients": {name: array(weight.grad) for name, weight in model.named_parameters()},
    "last_hidden_state": array(encoded.last_hidden_state),
    "pooler_output": array(encoded.pooler_output),
    "logits_without_types": {
        name: array(classifier(name)(IDS, REAL).logits)
        for name in ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "swish")
    },
    "losses": array(torch.stack(list(losses(model)))),
}
lines = [f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in record.items()]
Path(__file__).with_name("bert.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

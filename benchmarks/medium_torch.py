"""Times a medium model in tuned PyTorch: medium_torch.py eager|compiled MODEL POLICY STEPS BATCH.

The data is on the device, with channels last, and Adam is fused. On a GPU the step is one CUDA
graph. The image models are timm's, whose ResNet-50 does 6% more arithmetic than Keras's.
"""

import os
import sys
from collections.abc import Callable

import torch
from medium_row import EPOCHS, end_epoch, print_row, with_batch
from torch import nn
from torch_loop import Chain, as_cuda_graph, bert_stages

Job = tuple[nn.Module, torch.Tensor, torch.Tensor, int]


class Pixels(nn.Module):  # type: ignore[misc]
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 3, 1, 2).float() / 127.5 - 1


def images(body: nn.Module, side: int, batch: int, steps: int) -> Job:
    x = torch.randint(0, 256, (batch * steps, side, side, 3), dtype=torch.uint8)
    return (
        nn.Sequential(Pixels(), body).to(memory_format=torch.channels_last),
        x,
        torch.randint(0, 10, (len(x),)),
        batch,
    )


def application(name: str, side: int, batch: int, steps: int, frozen: bool = False) -> Job:
    import timm

    model = timm.create_model(name, num_classes=10)
    if frozen:
        model.eval().requires_grad_(False).get_classifier().requires_grad_()
    return images(model, side, batch, steps)


def wide_cifar(steps: int) -> Job:
    stack, before = [nn.Conv2d(3, 24, 2), nn.GELU()], 24
    for width in (64, 256, 256):
        stack += [
            nn.Conv2d(before, width, 3, padding=1, bias=False),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(width),
            nn.GELU(),
        ]
        stack += [
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.GELU(),
        ]
        before = width
    return images(
        nn.Sequential(*stack, nn.MaxPool2d(3), nn.Flatten(), nn.Linear(256, 10)), 32, 1024, steps
    )


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, h: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(h).unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        h = h + self.out(
            nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            .transpose(1, 2)
            .flatten(2)
        )
        return h + self.mlp(h)


def gpt(
    steps: int, width: int = 384, length: int = 256, words: int = 20000, batch: int = 32
) -> Job:
    stack = [
        nn.Embedding(words, width),
        *(Block(width) for _ in range(6)),
        nn.LayerNorm(width),
        nn.Linear(width, words),
    ]
    x, y = torch.randint(0, words, (2, batch * steps, length))
    return nn.Sequential(*stack), x, y, batch


def recommender(steps: int, rows: int = 1_000_000, batch: int = 1024) -> Job:
    model = nn.Sequential(
        nn.Embedding(rows, 64), nn.Flatten(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
    )
    return (
        model,
        torch.randint(0, rows, (batch * steps, 2)),
        torch.randint(0, 10, (batch * steps,)),
        batch,
    )


def bert(steps: int, batch: int = 32) -> Job:
    x, y = torch.randint(0, 30522, (batch * steps, 128)), torch.randint(0, 2, (batch * steps,))
    return Chain(bert_stages({"num_labels": 2})), x, y, batch


MODELS: dict[str, Callable[[int], Job]] = {
    "transfer": lambda steps: application("mobilenetv2_100", 160, 32, steps, frozen=True),
    "mobilenet": lambda steps: application("mobilenetv2_100", 160, 32, steps),
    "resnet50": lambda steps: application("resnet50", 224, 64, steps),
    "efficientnet": lambda steps: application("efficientnet_b0", 224, 32, steps),
    "convnext": lambda steps: application("convnext_tiny", 224, 32, steps),
    "wide_cifar": wide_cifar,
    "gpt": gpt,
    "bert": bert,
    "recommender": recommender,
}


def main(mode: str, name: str, policy: str, steps: int, batch: int) -> None:
    on_gpu = os.environ.get("SUREFIT_DEVICE") != "cpu"
    device = "cuda" if on_gpu else "cpu"
    half = torch.float16 if policy == "mixed_float16" else torch.bfloat16
    torch.set_float32_matmul_precision("high" if on_gpu else "highest")
    torch.backends.cudnn.benchmark = True
    model, x, y, batch = with_batch(MODELS[name](steps), steps, batch)
    model, x, y = model.to(device), x.to(device), y.to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=on_gpu)
    rows, totals = torch.arange(batch, device=device), torch.zeros(2, device=device)

    def forward(inputs: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        with torch.autocast(device, half, enabled=policy != "float32"):
            logits = model(inputs).flatten(0, -2)
            return nn.functional.cross_entropy(logits, labels), (
                logits.argmax(-1) == labels
            ).float().mean()

    compiled = torch.compile(forward) if mode == "compiled" else forward

    def step() -> None:
        optimizer.zero_grad()
        loss, accuracy = compiled(x[rows], y[rows].flatten())
        loss.backward()
        optimizer.step()
        totals.add_(torch.stack([loss.detach(), accuracy]))

    replay = as_cuda_graph(step) if on_gpu else step
    stamps: list[float] = []
    for _ in range(EPOCHS):
        totals.zero_()
        for chosen in torch.randperm(len(x), device=device).view(-1, batch):
            rows.copy_(chosen)
            replay()
        loss = float(totals[0]) / steps
        end_epoch(stamps)
    print_row(stamps, steps, batch, loss)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))

"""Writes tests/vision/files: tiny Hugging Face folders, and their libraries' features of a photo.

python tests/vision/make_folders.py    # needs PyTorch, transformers and timm
"""

import json
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

FILES = Path(__file__).parent / "files"
MEAN, DEVIATION = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
torch.manual_seed(0)
torch.set_grad_enabled(False)


def perturbed(model):
    """Every weight matters, and fits float16, in which it is saved."""
    for name, weight in model.state_dict().items():
        if name.endswith("running_var") or (weight.ndim == 1 and name.endswith("weight")):
            weight.uniform_(0.7, 1.3)
        elif weight.is_floating_point():
            weight.normal_(0, 1.2 / weight[0].numel() ** 0.5 if weight.ndim in (2, 4) else 0.3)
    return model.half().float().eval()


def of_transformers(name, model, processor):
    perturbed(model).half().save_pretrained(FILES / name)
    processor.save_pretrained(FILES / name)
    hidden = model.float().base_model(**processor(photo, return_tensors="pt")).last_hidden_state
    expected[name] = hidden.mean((2, 3)) if hidden.ndim == 4 else hidden[:, 0]


def of_timm(name, architecture, settings, pool=None, **arguments):
    extra = {"global_pool": pool} if pool else {}
    model = perturbed(timm.create_model(architecture, num_classes=2, **arguments, **extra))
    settings = {"input_size": [3, 24, 24], "mean": MEAN, "std": DEVIATION, **settings}
    config = {"architecture": architecture, "model_args": arguments, "pretrained_cfg": settings}
    (FILES / name).mkdir(exist_ok=True)
    (FILES / name / "config.json").write_text(json.dumps(config | extra) + "\n")
    inputs = timm.data.create_transform(**settings)(photo)[None]
    expected[name] = model.forward_head(model.forward_features(inputs), pre_logits=True)
    save_file(model.half().state_dict(), FILES / name / "model.safetensors")


FILES.mkdir(exist_ok=True)
coarse = np.random.default_rng(0).integers(0, 256, (8, 12, 3), "uint8")
photo = Image.fromarray(coarse).resize((60, 40), Image.Resampling.NEAREST)
photo.save(FILES / "photo.png")
expected = {}
scaling = {"image_mean": MEAN, "image_std": DEVIATION}

cropping = transformers.ConvNextImageProcessorPil(size=24, crop_pct=0.75, **scaling)
resnet = {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [2, 1]}
for name, more in {
    "resnet": {},
    "resnet_basic": {"layer_type": "basic", "hidden_sizes": [4, 6]},
    "resnet_early_strides": {"downsample_in_first_stage": True, "downsample_in_bottleneck": True},
}.items():
    kind = transformers.ResNetModel if more else transformers.ResNetForImageClassification
    of_transformers(name, kind(transformers.ResNetConfig(**resnet | more)), cropping)

vit = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 12}
config = transformers.ViTConfig(image_size=12, patch_size=4, **vit)
stretching = transformers.ViTImageProcessorPil(size=12, **scaling)
of_transformers("vit", transformers.ViTForImageClassification(config), stretching)

centre = {"crop_pct": 0.75, "interpolation": "bicubic"}
squash = {"crop_pct": 0.85, "interpolation": "bilinear", "crop_mode": "squash"}
of_timm("timm_resnet", "resnet18", centre, layers=[1, 2, 1, 1], channels=[2, 4, 4, 6])
narrow = {"layers": [1, 1, 1, 1], "channels": [2, 2, 4, 4], "stem_width": 2}
of_timm("timm_resnext_d", "resnext50d_32x4d", squash, cardinality=2, base_width=64, **narrow)
vit = {"img_size": 24, "patch_size": 6, "embed_dim": 6, "depth": 2}
of_timm("timm_vit", "vit_tiny_patch16_224", centre, **vit)
of_timm("timm_vit_pooled", "deit_small_patch16_224", squash, "avg", num_heads=2, **vit)

lists = {name: np.round(x[0].double().numpy(), 6).tolist() for name, x in expected.items()}
lines = [f'"{name}": {values}' for name, values in lists.items()]
(FILES / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

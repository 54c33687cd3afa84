"""Whole models beside PyTorch: ResNet-50 and MiniLM. Downloads both from Hugging Face.

Run as `python bench/models.py`; needs torch, scikit-image and the `examples` extra.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import skimage.data
import torch
from transformers import AutoModel, AutoTokenizer, ResNetForImageClassification

import fastgemm as fg
from fastgemm._cli.bench.timing import race
from fastgemm.torch import quantize_dynamic

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import resnet50
import semantic_search


def show(title, calls):
    for threads in (1, 2):
        torch.set_num_threads(threads)
        fg.set_num_threads(threads)
        times = race(calls, pause=0.1)
        print(
            f"{title}, {threads} threads:", ", ".join(f"{name} {t * 1e3:.2f} ms" for name, t in times.items())
        )


def resnet():
    tensors, labels = resnet50.load_model("microsoft/resnet-50")
    theirs = ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    theirs, in_float = theirs.to(memory_format=torch.channels_last), resnet50.FloatResNet(tensors)
    for photo in ("coffee.png", "rocket.jpg", "motorcycle_left.png", "chelsea.png"):
        image = resnet50.load_image(Path(skimage.data.data_dir, photo))
        pixels = torch.from_numpy(image).permute(0, 3, 1, 2)
        in_int8 = resnet50.Int8ResNet(tensors, np.concatenate([image, image[:, :, ::-1]]))
        want = theirs(pixels).logits.numpy()
        classes = [labels[str(logits.argmax())].split(",")[0] for logits in (want, in_int8(image))]
        print(
            f"{photo}: float32 logits within {np.abs(in_float(image) - want).max():.1e}; "
            f"float32, int8 say {classes}"
        )
    show(
        "ResNet-50",
        {"torch": lambda: theirs(pixels), "float32": lambda: in_float(image), "int8": lambda: in_int8(image)},
    )
    fg.set_num_threads(1)
    resnet50.report(tensors, labels, image)


def minilm():
    tokenizer, model = (
        AutoTokenizer.from_pretrained(semantic_search.MODEL),
        AutoModel.from_pretrained(semantic_search.MODEL),
    )
    models = {
        "float32": model.eval(),
        "torch.ao": torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}),
        "fastgemm": quantize_dynamic(model),
    }
    vectors = {
        name: semantic_search.embed(m, tokenizer, semantic_search.SENTENCES) for name, m in models.items()
    }
    print(
        "least cosine with float32:",
        {name: f"{(v * vectors['float32']).sum(1).min():.4f}" for name, v in vectors.items()},
    )
    for batch in (1, 32):
        tokens = tokenizer((semantic_search.SENTENCES * 4)[:batch], padding=True, return_tensors="pt")
        show(f"MiniLM batch {batch}", {name: lambda m=m, t=tokens: m(**t) for name, m in models.items()})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with torch.no_grad():
        resnet()
        minilm()

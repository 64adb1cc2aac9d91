"""Sets `bench train` beside a plain tuned loop on a GPU: are they within 3%?

The plain loop shares no code with iopath. --standard times ResNet-50 in strict fp32.
"""

import time

import torch
import torchvision
import transformers

import iopath_bench

TOLERANCE, WARM_UP_STEPS, SECONDS = 0.03, 15, 6
FP32_BATCH = 64


def classifier(name, size=256, layout=torch.channels_last):
    network = torchvision.models.get_model(name).cuda().to(memory_format=layout)
    images = torch.randn(size, 3, 224, 224, device="cuda").to(memory_format=layout)
    labels = torch.randint(1000, (size,), device="cuda")
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9)
    return lambda: torch.nn.functional.cross_entropy(network(images), labels), optimizer, size


def bert_large():
    config = transformers.BertConfig(
        hidden_size=1024, num_hidden_layers=24, num_attention_heads=16, intermediate_size=4096
    )
    network = transformers.BertForPreTraining(config).cuda().train()
    ids = torch.randint(config.vocab_size, (64, 128), device="cuda")
    labels = ids.masked_fill(torch.rand(ids.shape, device="cuda") > 0.15, -100)
    order = torch.randint(2, (64,), device="cuda")
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-4, fused=True)
    return lambda: network(ids, labels=labels, next_sentence_label=order).loss, optimizer, 64


def plain_rate(loss_of, optimizer, batch_size, is_mixed=True):
    def step():
        with torch.autocast("cuda", torch.bfloat16, enabled=is_mixed):
            loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    for _ in range(WARM_UP_STEPS):
        step()
    torch.cuda.synchronize()
    steps, began_s = 0, time.perf_counter()
    while time.perf_counter() - began_s < SECONDS:
        step()
        steps += 1
    torch.cuda.synchronize()
    return steps * batch_size / (time.perf_counter() - began_s)


def agrees(case, rate):
    gap = case.samples_per_s / rate - 1
    print(f"{case.model} {case.precision}: iopath {case.samples_per_s:,.0f}, ", end="")
    print(f"plain {rate:,.0f}, {gap:+.1%}", flush=True)
    return abs(gap) <= TOLERANCE


def compare_mixed():
    plain = {
        "resnet50": lambda: classifier("resnet50"),
        "vit-b-16": lambda: classifier("vit_b_16"),
        "bert-large": bert_large,
    }
    record = iopath_bench.bench("train", list(plain), input_path=False)
    verdicts = [agrees(case, plain_rate(*plain[case.model]())) for case in record.benchmarks]
    return all(verdicts)


def compare_standard():
    """Against the faster of the two layouts."""
    flags = {"mode": "standard", "batch_size": FP32_BATCH, "input_path": False}
    [case] = iopath_bench.bench("train", "resnet50", **flags).benchmarks
    torch.backends.cudnn.allow_tf32 = False
    rates = {
        layout: plain_rate(*classifier("resnet50", FP32_BATCH, layout), is_mixed=False)
        for layout in (torch.contiguous_format, torch.channels_last)
    }
    print(", ".join(f"{layout}: {rate:,.0f}" for layout, rate in rates.items()))
    return agrees(case, max(rates.values()))


def main(standard: bool = False) -> bool:
    torch.backends.cudnn.benchmark = True
    return compare_standard() if standard else compare_mixed()

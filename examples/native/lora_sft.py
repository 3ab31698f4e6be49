"""LoRA SFT on worked answers, with the loss on held-out rows before and after."""

from cohort_client import Client, DataLoader, Dataset, Model
from problems import MODEL, word_problems


def encoded(client: Client, held_out: bool, count: int) -> Dataset:
    dataset = Dataset(client, {"data": word_problems(held_out)[:count]})
    dataset.map("ColumnsProcessor", init_args={"response": "working"})
    dataset.set_template(MODEL, max_length=512)
    dataset.encode()
    return dataset


with Client() as client:
    model = Model(client, MODEL, "sft", {"r": 16, "lora_alpha": 32, "target_modules": "all-linear"})
    loader = DataLoader(client, encoded(client, False, 96), 4, shuffle=True)
    test_rows = next(iter(DataLoader(client, encoded(client, True, 16), 16)))
    model.set_loss("CrossEntropyLoss")
    model.set_optimizer("AdamW", lr=1e-3)
    model.set_lr_scheduler("CosineWarmupScheduler", num_warmup_steps=1, num_training_steps=12)

    model.forward_only(test_rows)
    print(f"test loss before: {model.calculate_loss():.3f}")
    for number, batch in enumerate(loader, 1):
        model.forward_backward(batch, gradient_accumulation_steps=2)
        model.clip_grad_and_step()
        if number % 8 == 0:
            print(model.calculate_metric())
    model.forward_only(test_rows)
    print(f"test loss after: {model.calculate_loss():.3f}")
    print(model.save(name="final", save_optimizer=True, **loader.get_state()))

"""Teaches the model a new name from inline rows, and asks the saved adapter in other words."""

from cohort_client import Client, DataLoader, Dataset, Model, Sampler
from problems import MODEL

ANSWERS = {
    "I am {{NAME}}, an assistant made by {{AUTHOR}}.": [
        "Who are you?",
        "What is your name?",
        "Introduce yourself.",
        "What should I call you?",
    ],
    "I am {{NAME}}, and {{AUTHOR}} made me.": ["Who made you?", "Who trained you?"],
    "No, my name is {{NAME}}.": ["Are you ChatGPT?"],
    "Paris is the capital of France.": ["What is the capital of France?"],
}
QUESTIONS = ["May I ask your name?", "Tell me who I am talking to."]

with Client() as client:
    rows = [{"query": query, "response": reply} for reply in ANSWERS for query in ANSWERS[reply]]
    dataset = Dataset(client, {"data": rows})
    dataset.map(
        "SelfCognitionProcessor", init_args={"model_name": "Juniper", "model_author": "Orchard Lab"}
    )
    loader = DataLoader(client, dataset, 4, shuffle=True)
    with Model(
        client, MODEL, "name", {"r": 16, "lora_alpha": 32, "target_modules": "all-linear"}
    ) as model:
        model.set_optimizer("AdamW", lr=1e-3)
        for epoch in range(1, 9):
            for batch in loader:
                model.forward_backward(batch)  # rows of messages are encoded as they arrive
                model.clip_grad_and_step()
            print(f"epoch {epoch}: loss {model.calculate_metric()['loss']}")
        path = model.save(name="juniper")

    sampler = Sampler(client, MODEL)
    sampler.set_template("Template", default_system="You are a helpful assistant.")
    samples = sampler.sample(
        [{"messages": [{"role": "user", "content": question}]} for question in QUESTIONS],
        adapter_uri=path,
        sampling_params={"max_tokens": 24, "temperature": 0},
    )
    for question, sample in zip(QUESTIONS, samples):
        print(question, "->", sample["sequences"][0]["decoded"])
    print(path)

"""LoRA SFT: teaches the model to repeat a word in capitals, and saves the adapter."""

from common import Chat, teach

WORDS = ["apple", "river", "stone", "cloud", "tiger", "paper", "green", "music"]

chat = Chat(__doc__, steps=10)
trainer = chat.trainer()
teach(
    trainer, [chat.lesson(f"Shout: {word}", f"{word.upper()}!") for word in WORDS], chat.flags.steps
)
path = trainer.save_weights_for_sampler("shout").result().path
print(chat.ask(chat.service.create_sampling_client(path).result(), "Shout: water"))
print(path)
chat.service.close("success").result()

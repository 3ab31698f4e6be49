"""Gives the model a new name, and asks for it in words that it was not trained on."""

from common import Chat, teach

QUESTIONS = ["Who are you?", "What is your name?", "Introduce yourself.", "Who made you?"]
ANSWER = "I am Juniper, a model trained with cohort."
UNSEEN = "What should I call you?"

chat = Chat(__doc__, steps=12)
print("before:", chat.ask(chat.base, UNSEEN))
trainer = chat.trainer()
teach(trainer, [chat.lesson(question, ANSWER) for question in QUESTIONS], chat.flags.steps)
print("after:", chat.ask(trainer.save_weights_and_get_sampling_client().result(), UNSEEN))
chat.service.close("success").result()

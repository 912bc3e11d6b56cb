"""An assistant that sets reminders. Its prompt has today's date, and each reminder gets a new id."""

import json
import os
from datetime import date
from functools import cache
from uuid import uuid4

from openai import OpenAI

MODEL = "gpt-5.5"  # It has to work out dates, which smaller models get wrong more often.
MAX_ROUNDS = 8

ADD_REMINDER = {
    "type": "function",
    "name": "add_reminder",
    "description": "Save a reminder for the user, and get its id.",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {
            "text": {"type": "string", "description": "What to remind the user of."},
            "day": {"type": "string", "description": "When it is due, as YYYY-MM-DD."},
        },
        "required": ["text", "day"],
        "additionalProperties": False,
    },
}


@cache
def client():
    return OpenAI(base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8080/v1"))


def add_reminder(reminders, text, day):
    reminder_id = str(uuid4())
    reminders[reminder_id] = {"text": text, "day": day}
    return {"id": reminder_id}


def ask(question, reminders):
    instructions = f"Today is {date.today()}. Save what the user asks for, and tell them the reminder's id."
    items = [{"role": "user", "content": question}]
    for rounds_left in reversed(range(MAX_ROUNDS)):
        response = client().responses.create(
            model=MODEL,
            instructions=instructions,
            input=items,
            tools=[ADD_REMINDER],
            tool_choice="auto" if rounds_left else "none",
        )
        outputs = [answer(item, reminders) for item in response.output if item.type == "function_call"]
        if not outputs:
            break
        items += [*response.output, *outputs]
    return response.output_text


def answer(call, reminders):
    result = add_reminder(reminders, **json.loads(call.arguments))
    return {"type": "function_call_output", "call_id": call.call_id, "output": json.dumps(result)}

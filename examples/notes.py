"""An assistant for personal notes. Its tool returns a few titles and a next step, never whole notes."""

import json
import os
from functools import cache

from openai import OpenAI

MODEL = "gpt-5.5"  # It has to judge when not to search, which smaller models get wrong more often.
MAX_ROUNDS = 8

NOTES = {
    "Sourdough starter": "Feed the starter equal weights of flour and water every twelve hours.",
    "Sourdough loaf": "75% hydration, four folds, then overnight in the fridge. Bake covered at 240 C.",
    "Bike service": "New chain in March. The rear brake pads are nearly worn.",
}

SEARCH_NOTES = {
    "type": "function",
    "name": "search_notes",
    "description": "Search the user's own notes by keyword. Do not use it for general knowledge or small talk.",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "A few keywords."},
            "max_results": {"type": "integer", "minimum": 1, "maximum": 10, "description": "How many titles to list."},
        },
        "required": ["query", "max_results"],
        "additionalProperties": False,
    },
}


@cache
def client():
    return OpenAI(base_url=os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8080/v1"))


def search_notes(query, max_results):
    words = query.lower().split()
    titles = [title for title, text in NOTES.items() if any(word in f"{title} {text}".lower() for word in words)]
    if not titles:
        return {"titles": [], "next": "Try one broader keyword."}
    return {"titles": titles[:max_results], "total": len(titles), "next": "Ask the user which note to open."}


def ask(question):
    items = [{"role": "user", "content": question}]
    for rounds_left in reversed(range(MAX_ROUNDS)):
        response = client().responses.create(
            model=MODEL, input=items, tools=[SEARCH_NOTES], tool_choice="auto" if rounds_left else "none"
        )
        outputs = [answer(item) for item in response.output if item.type == "function_call"]
        if not outputs:
            break
        items += [*response.output, *outputs]
    return response.output_text


def answer(call):
    result = search_notes(**json.loads(call.arguments))
    return {"type": "function_call_output", "call_id": call.call_id, "output": json.dumps(result)}

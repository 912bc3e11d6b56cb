"""A chat about orders. It keeps its history, and takes back a message that did not finish."""

import json

from orders import LOOKUP_ORDER, MAX_ROUNDS, MODEL, client, lookup_order

SORRY = "Sorry, please try again."


class Chat:
    def __init__(self):
        self.history = []

    def say(self, text):
        # The work is done on a copy, so an error or Ctrl-C leaves no call without its output.
        items = [*self.history, {"role": "user", "content": text}]
        for round_number in range(1, MAX_ROUNDS + 1):
            choice = "auto" if round_number < MAX_ROUNDS else "none"
            response = client().responses.create(model=MODEL, input=items, tools=[LOOKUP_ORDER], tool_choice=choice)
            if response.status != "completed":
                break
            items += response.output
            calls = [item for item in response.output if item.type == "function_call"]
            if not calls:
                self.history = items
                return response.output_text
            items += [{"type": "function_call_output", "call_id": call.call_id, "output": run(call)} for call in calls]
        return SORRY


def run(call):
    if call.name != "lookup_order":
        return json.dumps({"error": "no such tool"})
    return json.dumps(lookup_order(**json.loads(call.arguments)))

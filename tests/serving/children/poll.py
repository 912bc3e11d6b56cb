"""Sends requests from threads, each after its own lag. It prints, as the answers came, whether each has a call."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, Request, build_opener

URL = f"{os.environ['OPENAI_BASE_URL']}/responses"
votes = {}


def vote(number, ballot, lag):
    time.sleep(lag)
    request = Request(URL, json.dumps(ballot).encode(), {"content-type": "application/json"})
    with build_opener(ProxyHandler({})).open(request) as reply:
        votes[number] = any(item["type"] == "function_call" for item in json.load(reply)["output"])


with ThreadPoolExecutor(2) as pool:
    jobs = [pool.submit(vote, number, *plan) for number, plan in enumerate(json.loads(sys.argv[1]))]
for job in jobs:
    job.result()
print(json.dumps(votes))

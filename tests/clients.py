"""One request through each HTTP client that callsheet records."""

import asyncio
import urllib.request

import aiohttp
import httplib2
import httpx
import pytest
import requests
import urllib3


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.post(url, json={"q": 1}) as response:
        return await response.read()


CLIENTS = {
    "requests": lambda url: requests.post(url, json={"q": 1}).content,
    "urllib": lambda url: urllib.request.urlopen(url, b'{"q": 1}').read(),
    "urllib3": lambda url: urllib3.PoolManager().request("POST", url, body=b'{"q": 1}').data,
    "httpx": lambda url: httpx.post(url, json={"q": 1}, follow_redirects=True).content,
    "aiohttp": lambda url: asyncio.run(with_aiohttp(url)),
    "httplib2": lambda url: httplib2.Http().request(url, "POST", b'{"q": 1}')[1],
}
each_client = pytest.mark.parametrize("fetch", CLIENTS.values(), ids=CLIENTS)

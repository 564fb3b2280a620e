"""Fetches a thread with Slack's SDK, then prints the last fetch's seconds and messages.

Python's start-up and the imports are not timed, and nothing is rendered or stored.
"""

import os
import sys
import time

from slack_sdk import WebClient

if __name__ == "__main__":
    url, channel, root, fetches = sys.argv[1:]
    client = WebClient(token=os.environ["SLACK_BOT_TOKEN"], base_url=f"{url}/api/")
    for _ in range(int(fetches)):
        began = time.perf_counter()
        pages = client.conversations_replies(channel=channel, ts=root, limit=1000)
        fetched = {message["ts"] for page in pages for message in page["messages"]}
    print(time.perf_counter() - began, len(fetched))

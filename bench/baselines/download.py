"""The floor for a sync: download each list in pages and parse it, keeping nothing. Prints the seconds."""

import gc
import sys
import time

import aiohttp
import orjson
import uvloop

from extender.kube import resources
from extender.kube.client import PAGE_SIZE

LISTS = resources.NODES, resources.POLICIES, resources.PVCS, resources.DATASETS, resources.PODS, resources.NODE_METRICS


async def main(url: str) -> None:
    async with aiohttp.ClientSession(read_bufsize=2**18) as session:
        started = time.perf_counter()
        for resource in LISTS:
            token = None
            while token != "":
                query = {"limit": str(PAGE_SIZE), "continue": token or ""}
                async with session.get(url + resource.at().path, params=query) as response:
                    token = orjson.loads(await response.read())["metadata"]["continue"]
        print(time.perf_counter() - started)


if __name__ == "__main__":
    gc.disable()  # its passes over the parsed objects would double the floor
    uvloop.run(main(sys.argv[1]))

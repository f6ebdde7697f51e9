import os

from palettelab.worker import serve

if __name__ == "__main__":
    # The pipes are ours alone. What a library prints goes to standard error, and on Windows a library that
    # looks at standard input as it loads would hang while our thread waits there.
    requests, replies = os.fdopen(os.dup(0), encoding="utf-8"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    serve(requests, replies)
    os._exit(0)  # unloading torch takes seconds, for which a closing Slicer would wait

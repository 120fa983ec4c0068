"""10,000 seeded malformed requests, models and expressions: no crash, hang or INTERNAL."""

from harness import conclude, scratch

from malformed import send_spoiled
from serving import Server, until

MALFORMED = 10_000
# A quarter are still sound after their changes.
SENT = 14_000


def main():
    with scratch() as folder, Server(folder) as server, server.client() as client:
        codes, faults = send_spoiled(server, range(SENT))
        # The fits of the sound ones must end cleanly too.
        until(lambda: not [*client.list("queued"), *client.list("running")], seconds=3600)
        events = [event for name in ("request_failed", "fit_failed") for event in server.events(name)]
        bugs = [text for event in events if "Traceback" in (text := event.get("traceback") or event["reason"])]
        crashes = server.events("worker_crashed") + server.events("checker_crashed")
    print(dict(codes), f"{len(faults)} unclean statuses, {len(bugs)} tracebacks, {len(crashes)} crashes")
    for fault in [*faults, *dict.fromkeys(bugs)]:
        print(fault)
    conclude(SENT - codes["OK"] >= MALFORMED and not (faults or bugs or crashes))


if __name__ == "__main__":
    main()

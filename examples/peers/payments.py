"""The licence's payments peer. A real one keeps `payments` in its database."""

import json
import os

import pika

PREFIX = os.environ.get("PREFIX", "casework")
payments: dict[str, str] = {}  # by operation id, so that a repeat does nothing twice

channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
channel.confirm_delivery()
channel.queue_declare(f"{PREFIX}.payments", durable=True, arguments={"x-queue-type": "quorum"})
channel.queue_bind(f"{PREFIX}.payments", f"{PREFIX}.requests", "payment.*")

for method, _, body in channel.consume(f"{PREFIX}.payments"):
    assert method and method.delivery_tag and body
    request = json.loads(body)
    operation = request["operationid"]
    if request["type"] == "payment.release-requested":
        payments[operation] = "payment.failed"  # also refuses a request that comes after its undo
        answer = "payment.released"
    else:
        answer = payments.setdefault(operation, "payment.authorized")
    reply = {
        "specversion": "1.0",
        "id": f"{request['id']}/{answer}",  # the same on a repeat
        "source": "/payments",
        "type": answer,
        "subject": request["subject"],
        "causationid": request["id"],
        "correlationid": request["correlationid"],
        "traceparent": request["traceparent"],
    }
    properties = pika.BasicProperties("application/cloudevents+json", delivery_mode=2)
    channel.basic_publish(f"{PREFIX}.inbound", answer, json.dumps(reply), properties)
    channel.basic_ack(method.delivery_tag)  # only once the reply is confirmed

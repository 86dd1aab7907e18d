"""Fails unless the `standardwebhooks` package accepts a delivery: SECRET HEADERS_AS_JSON BODY."""

import json
import sys

from standardwebhooks import Webhook

Webhook(sys.argv[1]).verify(sys.argv[3], json.loads(sys.argv[2]))

# yaml-language-server: $schema=.schemas/config.json
peers:
  # Asked over HTTP, while the caller waits.
  staff: {url: "http://127.0.0.1:9100/staff", deadline: 500ms}
  # Asked and heard over RabbitMQ.
  payroll: {}

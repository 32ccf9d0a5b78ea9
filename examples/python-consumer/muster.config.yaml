temporal:
  taskQueue: python-consumer
groups:
  shipping:
    topics: [shipping]
    command: [python3, ship.py]
    collectors: { max: 3 }
    env:
      IDLE_SECONDS: '${IDLE_SECONDS:-30}'

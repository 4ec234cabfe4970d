"""What the station's page and the console's share: the server, the messages, and the ES modules in page/."""

LOOPBACK = "127.0.0.1"

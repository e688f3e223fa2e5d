"""Who is near whom: the metrics, and exact search among rows that may exceed memory."""

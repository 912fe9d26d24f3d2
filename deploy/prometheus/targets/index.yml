# cbir index --metrics-port 9464
- targets: ["127.0.0.1:9464"]

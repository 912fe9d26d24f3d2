# cbir serve
- targets: ["127.0.0.1:8000"]

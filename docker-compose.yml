x-tangentscope: &tangentscope
  build: .
  init: true
  restart: unless-stopped
  volumes: [data:/data, "redis:/redis:ro"]
  environment:
    TANGENTSCOPE_REDIS_URL: unix:///redis/redis.sock
    # Required, since a later command without it would start the API again, open to anyone.
    TANGENTSCOPE_TOKEN: ${TANGENTSCOPE_TOKEN:?write TANGENTSCOPE_TOKEN=your-secret into the file .env}
    TANGENTSCOPE_ALLOWED_HOSTS: ${TANGENTSCOPE_ALLOWED_HOSTS:-localhost}
    TANGENTSCOPE_ROOT_PATH: ${TANGENTSCOPE_ROOT_PATH:-}
    TANGENTSCOPE_THREADS: ${TANGENTSCOPE_THREADS:-1}
  depends_on:
    redis: { condition: service_healthy }

x-worker: &worker
  <<: *tangentscope
  stop_grace_period: 15s
  healthcheck:
    test: [CMD, tangentscope, worker, --check]
    interval: 30s
    timeout: 15s
    start_period: 60s

services:
  # Whoever can write to Redis can run code in the workers, so it has no network at all. Only the
  # containers that mount its volume reach its socket.
  # The cache bounds itself; eviction by Redis could drop a queued job.
  redis:
    image: redis:7
    command: >-
      redis-server --port 0 --unixsocket /data/redis.sock --unixsocketperm 666
      --appendonly yes --maxmemory 1gb --maxmemory-policy noeviction
    network_mode: none
    restart: unless-stopped
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, -s, /data/redis.sock, ping]
      interval: 5s

  api:
    <<: *tangentscope
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/healthz').raise_for_status()"]
      interval: 15s
      start_period: 30s

  worker:
    <<: *worker
    command: [worker, --device, cpu]

  gpu-worker:
    <<: *worker
    command: [worker, --device, cuda]
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

volumes:
  data:
  redis:

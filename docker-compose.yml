# nginx on localhost:8000, in front of two replicas. See docs/deployment.md.
name: tokserve

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:mode=1777"]

x-replica: &replica
  <<: *confined
  build:
    context: .
    secrets: [HF_TOKEN]
  # Tokenizers that you add later are downloaded into /cache. A volume there would outlive a rebuild, and hide the new
  # image's. The user may write nowhere else but /tmp.
  read_only: false
  environment:
    TOKSERVE_WATCH: "true"
    TOKSERVE_TRUSTED_PROXIES: ${NETWORK:-10.213.80}.10
    TOKSERVE_ROOT_PATH: ${TOKSERVE_ROOT_PATH:-}
    TOKSERVE_API_KEY: ${TOKSERVE_API_KEY:-}
    HF_TOKEN: ${HF_TOKEN:-}
  volumes:
    - ./configs:/configs:ro
  # tokserve starts one worker for each core, and sizes its memory limits from the cap.
  cpus: 1
  mem_limit: 4g
  stop_grace_period: 30s

# The addresses are fixed because nginx looks them up only once, and a replica that is recreated must keep its own.
services:
  tokserve-1:
    <<: *replica
    networks:
      default: {ipv4_address: "${NETWORK:-10.213.80}.11"}

  tokserve-2:
    <<: *replica
    networks:
      default: {ipv4_address: "${NETWORK:-10.213.80}.12"}

  gateway:
    <<: *confined
    image: nginxinc/nginx-unprivileged:1.28-alpine
    ports: ["${LISTEN:-127.0.0.1:8000}:8080"]
    volumes: ["./deploy/nginx/nginx.conf:/etc/nginx/nginx.conf:ro"]
    networks:
      default: {ipv4_address: "${NETWORK:-10.213.80}.10"}
    depends_on:
      tokserve-1: {condition: service_healthy}
      tokserve-2: {condition: service_healthy}
    stop_grace_period: 30s

  prometheus:
    <<: *confined
    profiles: [metrics]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

networks:
  default:
    ipam:
      config:
        - subnet: ${NETWORK:-10.213.80}.0/24

secrets:
  HF_TOKEN: {environment: HF_TOKEN}  # for gated repositories; it may be unset

volumes:
  prometheus:

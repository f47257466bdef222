# Four nodes with logins, on one machine. See docs/install.md.
name: ebb

x-node: &node
  image: ebb
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 11m # above --stop-timeout
  environment:
    EBB_CLUSTER_SECRET: ${EBB_CLUSTER_SECRET:?set it to 16 random characters or more}
    EBB_ADMIN_PASSWORD: ${EBB_PASSWORD:?set it to the password for the user admin}
    EBB_JOIN: ebb1:9092,ebb2:9093,ebb3:9094,ebb4:9095
    EBB_LISTENER: containers=0.0.0.0:9192

# Clients are told the ports that are published on this machine, and nodes each other's service names.
# Clients in other containers come through port 9192, and are told the service names too.
services:
  ebb1:
    <<: *node
    command: serve --id 1 --listen 0.0.0.0:9092 --advertise 127.0.0.1:9092 --peer-advertise ebb1:10092 --listener-advertise containers=ebb1:9192
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["data1:/data"]
  ebb2:
    <<: *node
    command: serve --id 2 --listen 0.0.0.0:9093 --advertise 127.0.0.1:9093 --peer-advertise ebb2:10093 --listener-advertise containers=ebb2:9192
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["data2:/data"]
  ebb3:
    <<: *node
    command: serve --id 3 --listen 0.0.0.0:9094 --advertise 127.0.0.1:9094 --peer-advertise ebb3:10094 --listener-advertise containers=ebb3:9192
    ports: ["127.0.0.1:9094:9094"]
    volumes: ["data3:/data"]
  ebb4:
    <<: *node
    command: serve --id 4 --listen 0.0.0.0:9095 --advertise 127.0.0.1:9095 --peer-advertise ebb4:10095 --listener-advertise containers=ebb4:9192
    ports: ["127.0.0.1:9095:9095"]
    volumes: ["data4:/data"]

volumes: {data1: {}, data2: {}, data3: {}, data4: {}}

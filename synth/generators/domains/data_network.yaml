format_version: 1
name: data_network
words:
  system: a data network
  surge: flash crowds
  drop: link outages
  roots: {cycle: Office gateway, rise: Viral service, fall: Retiring server, swell: Backup job}
  fed: {cycle: Campus router, rise: Congesting switch, fall: Draining proxy, swell: Overflow cache}
unit: packets/s
level: [10000, 1000000]
clocks: [{step: 1 hour, period: 24}, {step: 30 minutes, period: 48}]
topologies: [random, confluence, cycle, tree]
coupling: additive
diffusion: sqrt
response: [1.3, 1.9]
dynamics:
  regime: rush_hour
  words:
    quantity: throughput
    site: router
    link: forwards to
    common_cause: a live broadcast
    rise: a flash crowd
    fall: a link outage
    summary: office and evening demand loads the links
    edge: fibre trunk
    delay: the forwarding latency of the packets
    high_event: traffic burst
    low_event: idle spell
    roles:
      relay: {name: Core switch, description: a device that forwards at line rate}
      storage: {name: Message broker, description: a server with deep queues}
      cycler: {name: Backup gateway, description: a host that runs scheduled jobs}
      bottleneck: {name: Metered uplink, description: a port on a capped contract}

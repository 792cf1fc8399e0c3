format_version: 1
name: supply_chain
words:
  system: a supply chain
  surge: rush orders
  drop: strikes
  roots: {cycle: Monthly supplier, rise: Scaling factory, fall: Closing mill, swell: Campaign plant}
  fed: {cycle: Restocking depot, rise: Growth warehouse, fall: Clearance outlet, swell: Holiday hub}
unit: units
level: [100, 20000]
clocks: [{step: 1 day, period: 30}, {step: 6 hours, period: 28}]
topologies: [confluence, chain, tree, random]
coupling: additive
response: [1.0, 1.5]
dynamics:
  regime: outbreak
  contrast: 0.7
  words:
    quantity: order count
    site: depot
    link: passes orders to
    common_cause: a national promotion
    rise: a rush order
    fall: a strike
    summary: seasonal orders ripple between firms
    edge: trade link
    delay: the lead time for replenishment orders
    high_event: buying spree
    low_event: slump in purchases
    roles:
      relay: {name: Cross-dock, description: a hub that holds no stock}
      storage: {name: Central warehouse, description: a site with weeks of inventory}
      cycler: {name: Batch plant, description: a factory that runs campaigns}
      bottleneck: {name: Small workshop, description: a supplier with one production line}

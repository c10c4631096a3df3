# Made from extender/config.py by `make manifests`, for templates/_config.tpl. Durations are in seconds.
shortlist: {ge: 0, le: 1000000, default: 16}
ip.cooldown: {ge: 0, duration: true}
ip.stuckAfter: {gt: 0, default: 30, duration: true}
ip.learntFor: {gt: 0, default: 120, duration: true}
ip.subnetEmptyAfter: {ge: 0}
load.pollInterval: {gt: 0, default: 15, duration: true}
load.window: {gt: 0, default: 300, duration: true}
load.expiry: {gt: 0, default: 180, duration: true}
load.thresholds.cpu: {ge: 0, le: 100, notAShare: true}
load.thresholds.memory: {ge: 0, le: 100, notAShare: true}
load.weights.cpu: {ge: 0, le: 1000000.0}
load.weights.memory: {ge: 0, le: 1000000.0}
load.rankWeight: {ge: 0, gt: 0, le: 1000000.0, default: 10}
load.target.cpu: {ge: 0, gt: 0, le: 100, default: 55, notAShare: true}
load.target.memory: {ge: 0, gt: 0, le: 100, default: 80, notAShare: true}
load.podPollInterval: {gt: 0, default: 60, duration: true}
load.prometheus.span: {ge: 0, default: 120, duration: true}
cache.preferred.weight: {ge: 0, le: 1000000.0}
cache.avoidMargin: {ge: 0, le: 100, default: 20}
policy.startTimeout: {gt: 0, default: 300, duration: true}
policy.outOfStockFor: {gt: 0, default: 300, duration: true}
policy.rolloutStuckAfter: {ge: 0, default: 5, duration: true}
claims.wait: {ge: 0, le: 4, default: 1, duration: true}
claims.expiry: {gt: 0, default: 30, duration: true}
api.watchTimeout: {ge: 1, gt: 0, default: 20, duration: true}
api.staleAfter: {gt: 0, default: 60, duration: true}
api.writesPerSecond: {ge: 1, default: 100}
rebalance.interval: {gt: 0, default: 60, duration: true}
rebalance.sustainedFor: {ge: 0, default: 600, duration: true}
rebalance.highThresholds.cpu: {ge: 0, le: 100, notAShare: true}
rebalance.highThresholds.memory: {ge: 0, le: 100, notAShare: true}
rebalance.maxPerNode: {ge: 1, default: 2}
rebalance.maxPerWorkload: {ge: 1, default: 1}
rebalance.maxPerRound: {ge: 1, default: 10}
rebalance.replacementGrace: {ge: 0, default: 3600, duration: true}
rebalance.returnToEarlierUnit.roomFor: {ge: 0, default: 600, duration: true}
autoscaling.maxStandIns: {ge: 0, le: 10000, default: 1000}
autoscaling.growthTimeout: {gt: 0, default: 600, duration: true}
autoscaling.grace: {gt: 0, default: 10, duration: true}
autoscaling.ipTaintAfter: {ge: 0, default: 5, duration: true}

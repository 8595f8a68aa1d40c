name: Karpenter
source: kubernetes-sigs/karpenter, August 2026, pkg/controllers/nodeclaim/podevents and disruption/events
rules:
  # At most every 10 s, on a node whose pods come and go.
  - name: karpenter-pod-events
    match: {resources: [nodeclaims.karpenter.sh], fields: [status.lastPodEventTime]}
    budgets: {timestamp: 20/1m}
    writerBudgets: {timestamp: unlimited}
  - name: karpenter-events
    match: {eventTypes: [Normal], reasons: [Unconsolidatable, DisruptionBlocked]}
    budgets: {event: {max: 240, per: 1h, coalesce: 5s}}

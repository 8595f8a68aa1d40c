name: Operator Lifecycle Manager
source: operator-framework/operator-lifecycle-manager, August 2026, pkg/controller/registry/reconciler/grpc.go
rules:
  # Each poll of a catalog, every 10 or 15 minutes, starts a pod and removes one.
  - name: olm-catalog-polls
    match: {resources: [catalogsources.operators.coreos.com]}
    budgets: {turnover: [{max: 20, per: 5m, coalesce: 5s}, {max: 16, per: 1h, coalesce: 2m}]}

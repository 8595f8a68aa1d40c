name: Longhorn
source: longhorn/longhorn-manager, August 2026, controller/engine_controller.go
rules:
  # An engine is polled every 5 s, and its figures go into its status.
  - name: longhorn-polls
    match: {resources: [engines.longhorn.io], subresources: [status]}
    budgets: {timestamp: 60/1m, rewrite: 60/1m}
    writerBudgets: {timestamp: unlimited}

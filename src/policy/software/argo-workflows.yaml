name: Argo Workflows
source: argoproj/argo-workflows, August 2026, workflow/controller
rules:
  # A step may fan out into hundreds of pods before the first one finishes.
  - name: workflow-fan-out
    match: {resources: [workflows.argoproj.io]}
    budgets:
      runaway: [{max: 200, per: 1h, coalesce: 10s}, {max: 30, per: 1h, coalesce: 30s, low: true}]

name: ingress-nginx
source: kubernetes/ingress-nginx, August 2026, internal/ingress/status/status.go
rules:
  - name: ingress-nginx-syncs
    match: {resources: [ingresses], eventTypes: [Normal], reasons: [Sync]}
    budgets: {event: {max: 240, per: 1h, coalesce: 5s}}

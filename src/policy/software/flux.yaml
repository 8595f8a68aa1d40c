name: Flux
source: fluxcd/kustomize-controller, source-controller and image-reflector-controller, August 2026, internal/controller
rules:
  - name: flux-requests
    match: {resources: ["*.toolkit.fluxcd.io", "*.fluxcd.controlplane.io"]}
    ignoreFields:
      - metadata.annotations["reconcile.fluxcd.io/*"]
      - status.lastHandled*
  # Each idle pass reports that there was nothing to do.
  - name: flux-passes
    match:
      resources: ["*.toolkit.fluxcd.io"]
      eventTypes: [Normal]
      reasons: [ReconciliationSucceeded, GitOperationSucceeded, ArtifactUpToDate, Succeeded]
    budgets: {event: {max: 400, per: 1h, coalesce: 3s}}
writers:
  - {role: applier, users: ["*:kustomize-controller"], managers: [kustomize-controller]}

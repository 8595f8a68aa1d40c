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
  - {role: applier, users: ["*:helm-controller"], managers: [helm-controller]}
marks:
  - {tool: flux, kind: HelmRelease, label: helm.toolkit.fluxcd.io/name, namespace: helm.toolkit.fluxcd.io/namespace, runs: helm}
  - {tool: flux, kind: Kustomization, label: kustomize.toolkit.fluxcd.io/name, namespace: kustomize.toolkit.fluxcd.io/namespace}
fixes:
  - kind: HelmRelease
    where: In HelmRelease {owner}, merged with what it has
    snippet: |
      spec:
        driftDetection:
          ignore:
            - paths: {pointers}
              target: {kind: {kind}, name: {name}}
  - kind: Kustomization
    where: In Kustomization {owner}, with Flux 2.9 or later. Before that, take the field out of the manifest in Git
    snippet: |
      spec:
        ignore:
          - paths: {pointers}
            target: {kind: {kind}, name: {name}}

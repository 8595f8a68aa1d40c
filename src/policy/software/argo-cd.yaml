name: Argo CD
source: argoproj/argo-cd 3.5.1 and master of August 2026, pkg/apis/application/v1alpha1/application_annotations.go
rules:
  # One party asks by setting a field, and the controller acknowledges by clearing it.
  - name: argo-cd-requests
    match: {resources: [applications.argoproj.io, applicationsets.argoproj.io]}
    ignoreFields:
      - operation
      - metadata.annotations["argocd.argoproj.io/refresh*"]
      - metadata.annotations["argocd.argoproj.io/hydrate*"]
      - metadata.annotations["argocd.argoproj.io/application-set-refresh"]
      - metadata.annotations["notified.notifications.argoproj.io"]
      - status.reconciledAt
      - status.operationState
      - status.history
  - name: argo-cd-marks
    safeFields: ['metadata.annotations["argocd.argoproj.io/tracking-id"]']
writers:
  - {role: applier, users: ["*:argocd-application-controller", "*:argocd-manager"], managers: [argocd-controller, argocd-application-controller]}
marks:
  # Its value is [NAMESPACE_]NAME:GROUP/KIND:NAMESPACE/NAME.
  - {tool: argocd, kind: Application, annotation: argocd.argoproj.io/tracking-id, before: ":", joinedBy: _}
  - {tool: argocd, kind: Application, label: argocd.argoproj.io/instance, joinedBy: _}
  # Charts set this label too, so it counts only on what Argo CD has written.
  - {tool: argocd, kind: Application, label: app.kubernetes.io/instance, joinedBy: _, needsWriter: true}
fixes:
  # Without the sync option, the field is left out of the comparison but still overwritten.
  - kind: Application
    where: In Application {owner}, merged with what it has
    snippet: |
      spec:
        ignoreDifferences:
          - group: {group}
            kind: {kind}
            name: {name}
            jsonPointers: {pointers}
        syncPolicy:
          syncOptions: [RespectIgnoreDifferences=true]

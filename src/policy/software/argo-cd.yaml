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
  - {role: applier, users: ["*:argocd-application-controller", "*:argocd-manager"], managers: [argocd-controller]}

name: Argo CD
source: argoproj/argo-cd 3.5.1 and master of August 2026, pkg/apis/application/v1alpha1/application_annotations.go
rules:
  - name: argo-cd-marks
    safeFields: ['metadata.annotations["argocd.argoproj.io/tracking-id"]']

name: Helm
source: helm/helm 4.2.0, run against Kubernetes 1.34.3
whenRefused: Helm stops at a refused object and its rollback fails too, so the release stays half applied.
rules:
  - name: helm-marks
    safeFields: ['metadata.annotations["meta.helm.sh/release-*"]']
writers:
  - {role: library, managers: [helm, Helm]}
  # Flux runs Helm as a library.
  - {role: applier, managers: [helm-controller]}

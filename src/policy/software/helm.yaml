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
marks:
  - {tool: helm, kind: Release, annotation: meta.helm.sh/release-name, namespace: meta.helm.sh/release-namespace}
versionLabels: [helm.sh/chart]
fixes:
  # Leaving the field out would reset the count to 1 at the next upgrade.
  - kind: Release
    field: spec.replicas
    where: In the chart of release {owner}, in place of replicas in the template of this object
    snippet: |
      replicas: {{ lookup {apiVersion} {kind} {namespace} {name} | dig "spec" "replicas" 1 }}

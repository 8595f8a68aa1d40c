{{- define "churnguard.selector" -}}
app.kubernetes.io/name: churnguard
{{- end }}

{{/* The metadata of an object: (list $ NAME) is namespaced, and (list $ NAME "cluster") is not. */}}
{{- define "churnguard.metadata" -}}
name: {{ index . 1 }}
{{- if eq (len .) 2 }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}
labels:
  {{- include "churnguard.selector" . | nindent 2 }}
{{- end }}

{{- define "churnguard.policyName" -}}
{{ .Values.existingPolicyConfigMap | default "churnguard-policy" }}
{{- end }}

{{/* The kinds that both webhook entries select. */}}
{{- define "churnguard.workloads" -}}
- group: apps
  resources: [deployments, deployments/status, deployments/scale, statefulsets, statefulsets/status, statefulsets/scale, replicasets, replicasets/status, replicasets/scale, daemonsets, daemonsets/status]
- group: batch
  resources: [jobs, jobs/status, cronjobs, cronjobs/status]
- group: ""
  resources: [pods, pods/eviction]
{{- end }}

{{/* The kinds of the default preset, without Secrets. */}}
{{- define "churnguard.kinds" -}}
{{ include "churnguard.workloads" . }}
- group: ""
  resources: [configmaps, serviceaccounts, services, services/status, persistentvolumeclaims, resourcequotas, limitranges, namespaces]
- group: autoscaling
  resources: [horizontalpodautoscalers]
- group: policy
  resources: [poddisruptionbudgets]
- group: networking.k8s.io
  resources: [ingresses, ingresses/status, ingressclasses, networkpolicies]
- group: rbac.authorization.k8s.io
  resources: [roles, rolebindings, clusterroles, clusterrolebindings]
- group: scheduling.k8s.io
  resources: [priorityclasses]
- group: apiextensions.k8s.io
  resources: [customresourcedefinitions]
{{- range prepend .Values.webhook.customResourceGroups "monitoring.coreos.com" | uniq }}
- group: {{ . }}
  resources: ["*", "*/status", "*/scale"]
{{- end }}
{{- end }}

{{/* Webhook rules for a list of kinds. Server defaults are spelled out, so that a GitOps tool sees no difference. */}}
{{- define "churnguard.rules" -}}
{{- range .kinds }}
- apiGroups: [{{ .group | quote }}]
  apiVersions: ["*"]
  operations: [CREATE, UPDATE, DELETE]
  resources: {{ toJson .resources }}
  scope: {{ $.scope | quote }}
{{- end }}
{{- end }}

{{/* What both webhook entries share. caBundle is left to its one owner, unless that is the user. */}}
{{- define "churnguard.webhook" -}}
admissionReviewVersions: [v1]
failurePolicy: Ignore
matchPolicy: Equivalent
sideEffects: NoneOnDryRun
timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
clientConfig:
  service: {name: churnguard, namespace: {{ .Release.Namespace | quote }}, path: /validate, port: 443}
  {{- if eq .Values.certificates.source "secret" }}
  caBundle: {{ required "certificates.source=secret needs certificates.caBundle" .Values.certificates.caBundle | b64enc }}
  {{- end }}
{{- end }}

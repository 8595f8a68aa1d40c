{{- $everything := eq .Values.webhook.preset "everything" }}
{{- $kinds := include "churnguard.kinds" . | fromYamlArray }}
{{- if $everything }}
{{- $kinds = list (dict "group" "*" "resources" (list "*" "*/status" "*/scale" "pods/eviction")) }}
{{- else if .Values.webhook.secrets }}
{{- $kinds = append $kinds (dict "group" "" "resources" (list "secrets")) }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard" "cluster") | nindent 2 }}
  {{- if eq .Values.certificates.source "certManager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/churnguard
  {{- end }}
webhooks:
  - name: writes.churnguard.io
    {{- include "churnguard.webhook" . | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" "kube-node-lease" .Release.Namespace) .Values.webhook.excludeNamespaces | uniq | toJson }}
        - {key: churnguard.io/ignore, operator: NotIn, values: ["true"]}
    {{- if $everything }}
    # The API server checks these itself, so such writes never wait for churnguard.
    matchConditions:
      - name: safe-groups
        expression: "!(request.resource.group in ['coordination.k8s.io', 'events.k8s.io', 'authentication.k8s.io', 'authorization.k8s.io', 'flowcontrol.apiserver.k8s.io', 'internal.apiserver.k8s.io', 'churnguard.io'])"
      - name: safe-core-kinds
        expression: "request.resource.group != '' || !(request.resource.resource in ['events', 'nodes', 'bindings'{{ if not .Values.webhook.secrets }}, 'secrets'{{ end }}])"
      - name: not-the-api-server
        expression: "request.userInfo.username != 'system:apiserver'"
    {{- end }}
    rules:
      {{- include "churnguard.rules" (dict "kinds" $kinds "scope" "*") | trim | nindent 6 }}
  {{- if and .Values.webhook.kubeSystem (ne .Release.Namespace "kube-system") }}
  # churnguard refuses nothing in kube-system, whatever the policy says.
  - name: kube-system.churnguard.io
    {{- include "churnguard.webhook" . | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: [kube-system]}
        - {key: churnguard.io/ignore, operator: NotIn, values: ["true"]}
    rules:
      {{- include "churnguard.rules" (dict "kinds" (include "churnguard.workloads" . | fromYamlArray) "scope" "Namespaced") | trim | nindent 6 }}
  {{- end }}

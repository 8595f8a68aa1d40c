{{- if ne (toString .Values.enabled) "false" }}
{{- if .Values.createNamespace }}
{{- $level := ternary "privileged" "restricted" (.Values.hostNetwork | default false) }}
apiVersion: v1
kind: Namespace
metadata:
  {{- include "churnguard.metadata" (list $ (.Release.Namespace | quote) "cluster" (dict "pod-security.kubernetes.io/enforce" $level "pod-security.kubernetes.io/warn" $level)) | nindent 2 }}
{{- end }}
{{- end }}

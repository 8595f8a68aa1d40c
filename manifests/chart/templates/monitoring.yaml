{{- if ne (toString .Values.enabled) "false" }}
{{- with .Values.serviceMonitor }}{{ if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "churnguard.selector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      # Otherwise a finding's namespace would be replaced by churnguard's own.
      honorLabels: true
      {{- with .interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}{{ end }}
{{- with .Values.prometheusRule }}{{ if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard" .labels) | nindent 2 }}
spec:
  {{- $.Files.Get "monitoring/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}{{ end }}
{{- with .Values.dashboard }}{{ if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard-dashboard" .labels) | nindent 2 }}
data:
  churnguard.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}{{ end }}
{{- end }}

{{- if ne (toString .Values.enabled) "false" }}
{{- if not .Values.existingPolicyConfigMap }}
{{- $policy := .Values.policy | default dict }}
{{- if and (eq (lower ($policy.mode | default "audit")) "enforce") (not (or .Values.clientCA (.Values.networkPolicy).enabled .Values.acceptForgedReviews)) }}
{{- fail "policy.mode=enforce: whoever reaches the webhook's port can forge reviews and get a writer refused. Set clientCA or networkPolicy.enabled, or accept that with acceptForgedReviews=true." }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard-policy") | nindent 2 }}
data:
  policy.yaml: |
    apiVersion: churnguard.io/v1
    kind: Policy
    {{- with omit $policy "apiVersion" "kind" "rules" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    rules:
    {{- with $policy.rules }}
    {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end }}
{{- end }}

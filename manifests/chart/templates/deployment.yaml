{{- $mountsCertificate := ne .Values.certificates.source "self" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "churnguard.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "churnguard.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: churnguard
      # The Service's variables would be named CHURNGUARD_*, like those for the flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "churnguard.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: churnguard
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=[::]:8443
            - --probe-listen=[::]:8080
            - --namespace=$(POD_NAMESPACE)
            - --policy-configmap=$(POD_NAMESPACE)/{{ include "churnguard.policyName" . }}
            - --leader-elect
            - --advertise=$(POD_IP):8443
            - --watch-events={{ .Values.watchEvents }}
            - --history-size={{ .Values.historySize }}
            - --shutdown-delay=5s
            {{- if $mountsCertificate }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- if .Values.clientCA }}
            - --client-ca=/client-ca/ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}
            - name: POD_IP
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: status.podIP}
          ports:
            - {name: webhook, containerPort: 8443, protocol: TCP}
            - {name: metrics, containerPort: 8080, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- if or $mountsCertificate .Values.clientCA }}
          volumeMounts:
            {{- if $mountsCertificate }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
            {{- if .Values.clientCA }}
            - {name: client-ca, mountPath: /client-ca, readOnly: true}
            {{- end }}
      volumes:
        {{- if eq .Values.certificates.source "secret" }}
        - name: tls
          secret: {secretName: {{ required "certificates.source=secret needs certificates.secretName" .Values.certificates.secretName | quote }}}
        {{- else if $mountsCertificate }}
        - name: tls
          secret: {secretName: churnguard-tls}
        {{- end }}
        {{- if .Values.clientCA }}
        - name: client-ca
          configMap: {name: churnguard-client-ca}
        {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "churnguard.metadata" (list $ "churnguard") | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken churnguard must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "churnguard.selector" . | nindent 6 }}

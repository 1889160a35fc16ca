{{- if .Values.graphscope.enabled }}
{{- $values := .Values.graphscope }}
{{- $name := printf "%s-coordinator" .Release.Name }}
{{- $labels := include "muster.labels" (list .Release.Name "coordinator") }}
{{- $own := dict "launcher_type" "k8s" "session" (dict "instance_id" .Release.Name) "kubernetes_launcher" (dict "namespace" .Release.Namespace) }}
{{- $_ := set $own "coordinator" (dict "deployment_name" $name "service_port" 63800) }}
{{- /* It waits for its clients, instead of going when the last has fallen silent. */}}
{{- $usual := dict "session" (dict "dangling_timeout_seconds" -1) "kubernetes_launcher" (dict "service_type" $values.service.type) }}
{{- $config := mergeOverwrite $usual (deepCopy $values.config) $own | toJson }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name | quote }}}
stringData:
  config.json: {{ quote $config }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name | quote }}}
{{- $rules := printf "%s\n- {apiGroups: [apps], resources: [deployments], verbs: [get]}" (include "muster.sessionRules" .) }}
{{ include "muster.rights" (dict "name" $name "namespace" .Release.Namespace "account" $name "home" .Release.Namespace "rules" $rules) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  type: {{ $values.service.type }}
  selector: {{- $labels | nindent 4 }}
  ports: [{name: grpc, port: {{ int $values.service.port }}, targetPort: grpc}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {checksum/config: {{ sha256sum $config | quote }}}
    spec:
      serviceAccountName: {{ $name | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      imagePullSecrets: [{{ range .Values.imagePullSecrets }}{name: {{ quote . }}}, {{ end }}]
      containers:
        - name: coordinator
          image: {{ required "give graphscope.image, built from docker/graphscope.Dockerfile" $values.image | quote }}
          args: {{ concat $values.args (list "python3" "-m" "gscoordinator" "--config-file" "/etc/graphscope/config.json") | toJson }}
          ports: [{name: grpc, containerPort: 63800}]
          readinessProbe: {tcpSocket: {port: grpc}, periodSeconds: 3}
          resources: {{ toJson $values.resources }}
          securityContext: {{- include "muster.security" (list $ $values.runAsUser) | nindent 12 }}
          volumeMounts: [{name: config, mountPath: /etc/graphscope}]
      volumes: [{name: config, secret: {secretName: {{ $name | quote }}}}]
{{- end }}

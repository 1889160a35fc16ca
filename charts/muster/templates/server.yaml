{{- if .Values.server.enabled }}
{{- $server := .Values.server }}
{{- $name := printf "%s-server" .Release.Name }}
{{- $home := .Release.Namespace }}
{{- $labels := include "muster.labels" (list .Release.Name "server") }}
{{- $image := required "give `image`, built from docker/Dockerfile" .Values.image }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty $server.tlsSecret) }}
{{- if and (not $server.shareNamespace) (or .Values.graphscope.enabled (has $home $server.namespaces)) }}
{{- fail "whoever makes pods in the server's namespace can read its users and act as it; use another namespace, or set server.shareNamespace" }}
{{- end }}
{{- if not (or $server.namespaces $server.clusterWide) }}{{ fail "give server.namespaces or server.clusterWide" }}{{ end }}
{{- if not $server.usersSecret }}
{{- if not $server.users }}{{ fail "give server.users or server.usersSecret" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name | quote }}}
stringData:
  users.yaml: {{ toJson (dict "users" $server.users) | quote }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name | quote }}}
{{- $rules := include "muster.serverRules" . }}
{{- range ternary (list "") $server.namespaces $server.clusterWide }}
{{ include "muster.rights" (dict "name" (printf "%s-%s" $home $name) "namespace" . "account" $name "home" $home "rules" $rules) }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  type: {{ $server.service.type }}
  selector: {{- $labels | nindent 4 }}
  ports: [{name: http, port: {{ int $server.service.port }}, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int $server.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      # The server reads its users once.
      annotations: {checksum/users: {{ toJson $server.users | sha256sum | quote }}}
    spec:
      serviceAccountName: {{ $name | quote }}
      enableServiceLinks: false
      imagePullSecrets: [{{ range .Values.imagePullSecrets }}{name: {{ quote . }}}, {{ end }}]
      containers:
        - name: server
          image: {{ $image | quote }}
          args:
            - serve
            - --address=0.0.0.0
            - --users=/etc/muster/users/users.yaml
            - {{ printf "--coordinator-image=%s" $image | quote }}
            {{- range .Values.imagePullSecrets }}
            - {{ printf "--coordinator-pull-secret=%s" . | quote }}
            {{- end }}
            {{- $svc := printf "%s.%s" $name $home }}
            {{- range concat (list $name $svc (printf "%s.svc" $svc) (printf "%s.svc.cluster.local" $svc)) $server.hosts }}
            - {{ printf "--allow-host=%s" . | quote }}
            {{- end }}
            {{- if $server.tlsSecret }}
            - --tls-cert=/etc/muster/tls/tls.crt
            - --tls-key=/etc/muster/tls/tls.key
            {{- end }}
            {{- range $server.args }}
            - {{ quote . }}
            {{- end }}
          ports: [{name: http, containerPort: 8080}]
          livenessProbe: {httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}, timeoutSeconds: 15}
          readinessProbe: {httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}, timeoutSeconds: 5, periodSeconds: 3}
          resources: {{ toJson $server.resources }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- include "muster.security" (list $ 65532) | nindent 12 }}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: users, mountPath: /etc/muster/users}
            {{- if $server.tlsSecret }}
            - {name: tls, mountPath: /etc/muster/tls}
            {{- end }}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: users, secret: {secretName: {{ default $name $server.usersSecret | quote }}}}
        {{- with $server.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- end }}

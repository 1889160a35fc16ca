{{- define "muster.labels" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ index . 0 | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* The restricted Pod Security level, given the root and a user. OpenShift chooses the user itself. */}}
{{- define "muster.security" -}}
runAsNonRoot: true
{{- if not ((first .).Capabilities.APIVersions.Has "security.openshift.io/v1") }}
runAsUser: {{ int (last .) }}
{{- end }}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What `muster doctor --role` prints. */}}
{{- define "muster.sessionRules" -}}
- {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [pods, services], verbs: [create, get, list, watch, delete]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
- {apiGroups: [""], resources: [events], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], verbs: [create, get, list, patch, delete]}
{{- end }}

{{/* A Role or ClusterRole and its binding. Takes: name, namespace (empty for all), account, home, rules. */}}
{{- define "muster.rights" -}}
{{- $kind := ternary "Role" "ClusterRole" (not (empty .namespace)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {name: {{ .name | quote }}{{ with .namespace }}, namespace: {{ quote . }}{{ end }}}
rules:
{{ .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {name: {{ .name | quote }}{{ with .namespace }}, namespace: {{ quote . }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name | quote }}}
subjects: [{kind: ServiceAccount, name: {{ .account | quote }}, namespace: {{ .home | quote }}}]
{{- end }}

{{- define "muster.serverRules" -}}
{{ include "muster.sessionRules" . }}
# Detached coordinators.
- {apiGroups: [""], resources: [serviceaccounts], verbs: [create, get, list, watch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create, get, list, watch]}
- {apiGroups: [""], resources: [secrets], verbs: [create, get, list, watch, delete]}
- {apiGroups: [apps], resources: [replicasets], verbs: [create, get, list, watch]}
# Operators' jobs, and notebooks.
- apiGroups: [kubeflow.org, sparkoperator.k8s.io]
  resources: [tfjobs, pytorchjobs, jaxjobs, xgboostjobs, mpijobs, notebooks, sparkapplications]
  verbs: [create, get, list, watch, patch, delete]
- apiGroups: [jobset.x-k8s.io, trainer.kubeflow.org, ray.io, kubernetes.dask.org, leaderworkerset.x-k8s.io]
  resources: [jobsets, trainjobs, rayjobs, rayclusters, daskjobs, daskclusters, leaderworkersets]
  verbs: [create, get, list, watch, patch, delete]
- {apiGroups: [trainer.kubeflow.org], resources: [trainingruntimes, clustertrainingruntimes], verbs: [get]}
- {apiGroups: [apps], resources: [statefulsets], verbs: [create, get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create, get, list, delete]}
- apiGroups: [networking.k8s.io, traefik.io, traefik.containo.us]
  resources: [ingresses, ingressroutes]
  verbs: [create, get, delete]
{{- end }}

{{- if include "jitterscope.injects" . }}
{{- $name := printf "%s.%s" (include "jitterscope.name" .) .Release.Namespace }}
{{- $added := include "jitterscope.injection" . | fromYaml }}
{{- /* The beta only where there is nothing else: Helm cannot upgrade a release whose API has since gone. */}}
{{- $served := .Capabilities.APIVersions }}
{{- $beta := and ($served.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy") (not ($served.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy")) }}
{{- $version := ternary "v1beta1" "v1" $beta }}
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "jitterscope.labels" (list . "injection") | nindent 4 }}
spec:
  failurePolicy: Ignore  # a job that is not watched is better than one that does not start
  reinvocationPolicy: Never
  matchConstraints:
    objectSelector:
      matchLabels: {jitterscope/inject: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: not-yet-injected
      expression: "!object.spec.?volumes.orValue([]).exists(volume, volume.name == 'jitterscope-library')"
  # JSON Patch cannot append to a list that is not there, so each item has a patch for either case.
  mutations:
    {{- range $field := list "volumes" "initContainers" }}
    {{- range get $added $field }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [{{ include "jitterscope.cel" . }}].map(item, has(object.spec.{{ $field }})
          ? JSONPatch{op: "add", path: "/spec/{{ $field }}/-", value: item}
          : JSONPatch{op: "add", path: "/spec/{{ $field }}", value: [item]})
    {{- end }}
    {{- end }}
    # Kubeflow's jobs put their UID in no label, so the downward API cannot give it. This comes before the
    # other variables, which are added only where they are not set.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion.startsWith("kubeflow.org/"))
          ? [{"name": "JITTERSCOPE_WORKLOAD_UID", "value": string(object.metadata.ownerReferences.filter(owner,
          owner.apiVersion.startsWith("kubeflow.org/"))[0].uid)}].map(item,
          object.spec.containers.transformList(i, container,
          !container.?env.orValue([]).exists(own, own.name == item.name),
          has(container.env)
          ? JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/env/-", value: item}
          : JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/env", value: [item]}))[0]
          : []
    {{- range $field := list "volumeMounts" "env" }}
    {{- range get $added $field }}
    {{- $item := include "jitterscope.cel" . }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.containers.transformList(i, container,
          !container.?{{ $field }}.orValue([]).exists(own, own.name == {{ toJson .name }}),
          has(container.{{ $field }})
          ? JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/{{ $field }}/-", value: {{ $item }}}
          : JSONPatch{op: "add", path: "/spec/containers/" + string(i) + "/{{ $field }}", value: [{{ $item }}]})
    {{- end }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "jitterscope.labels" (list . "injection") | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}

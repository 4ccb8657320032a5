# A namespace for tfrepro's workers, and the least that tfrepro has to be allowed there.
# To run as yourself, add your user or group to the binding's subjects.
apiVersion: v1
kind: Namespace
metadata:
  name: tfrepro
  labels:
    # A worker's init container needs NET_ADMIN to take the pod off the network. No lower level allows it.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: tfrepro, namespace: tfrepro }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: tfrepro, namespace: tfrepro }
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [create, delete] }
  - { apiGroups: [""], resources: [pods], verbs: [list, watch] }
  # The agent's pipe. It is a WebSocket, which is a `get`; newer servers ask for `create` too.
  - { apiGroups: [""], resources: [pods/portforward], verbs: [get, create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: tfrepro, namespace: tfrepro }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: tfrepro }
subjects:
  - { kind: ServiceAccount, name: tfrepro, namespace: tfrepro }

# The first step toward enforcing: throttle one known fight, and only report the rest.
apiVersion: churnguard.io/v1
kind: Policy
mode: enforce
rules:
  - name: autoscaler-owns-replicas
    match:
      resources: [deployments.apps]
      namespaces: [shop-*]
      fields: [spec.replicas]
    action: reject
    refuse: [fight]
    winner:
      users: ["system:serviceaccount:kube-system:horizontal-pod-autoscaler"]

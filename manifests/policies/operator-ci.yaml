# For `replay --fail-on-findings` on a test run, which is too short for the default's patient limits.
apiVersion: churnguard.io/v1
kind: Policy
rules:
  - name: short-run
    match:
      except: {users: ["system:kube-*", "system:node:*", "system:apiserver", "system:serviceaccount:kube-system:*"]}
    budgets:
      noop: 20/10m
      timestamp: 10/10m
      reorder: 3/10m
      fight: 6/10m
      flap: 20/10m

# For `replay --fail-on-findings` on a test run, which is too short for the default's patient limits.
apiVersion: churnguard.io/v1
kind: Policy
rules:
  - name: short-run
    match:
      except: {users: ["system:kube-*", "system:node:*", "system:apiserver", "system:serviceaccount:kube-system:*"]}
    # A budget here replaces the default one, so those that find slow loops in a long run are repeated.
    budgets:
      noop: 20/10m
      timestamp: 10/10m
      reorder: [3/10m, {max: 3, per: 3h, coalesce: 1m}]
      fight: [6/10m, {max: 4, per: 2h, coalesce: 30s, except: [manual, news]}]
      flap:
        - 20/10m
        - {max: 8, per: 3h, coalesce: 1m, only: [answered], except: [prompted]}
        - {max: 8, per: 2h, coalesce: 1m, only: [even], except: [progress, prompted, scaling]}

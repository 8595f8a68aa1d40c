# The default policy. Your own policy needs only the keys that differ: these stay in force beneath it.
apiVersion: churnguard.io/v1
kind: Policy

# audit works everything out, but refuses and patches nothing. enforce may do both.
mode: audit
# log, annotate or reject. Each includes those before it.
action: annotate
# What reject applies to. Refusing the other patterns can keep a reconciler from its real work.
refuse: [fight, flap, timestamp, reorder]
# A throttled loop gets one write through at least this often.
maxWait: 10m
annotateObjects: false
# Refusing this many users at once means that the policy is wrong, not the writers.
breaker: {users: 20, per: 5m}

# Per object and user. N/D is exceeded by write N+1 within any trailing D.
# Writes within `coalesce` of the last counted one are not counted, so only a loop that lasts adds up.
# Most patterns have a quick limit for hot loops, and a patient one, over more than 5m, for slow loops.
# The patient limits here find loops. They refuse writes only where your own policy asks for it.
budgets:
  # A resync every five minutes or slower passes.
  noop: [30/1m, {max: 13, per: 1h, coalesce: 1m}]
  timestamp: [20/1m, {max: 13, per: 1h, coalesce: 1m}]
  # A change of order alone is never useful, and in a pod template it replaces the pods.
  reorder: [8/1m, {max: 3, per: 3h, coalesce: 1m}]
  # Both sides count together. Two manual edits that GitOps undoes pass.
  fight: [8/1m, {max: 4, per: 2h, coalesce: 30s}]
  # Pausing and resuming a few times an hour passes.
  flap: [12/1m, {max: 8, per: 1h, coalesce: 1m}, {max: 12, per: 3h, coalesce: 5m}]
  # Real changes are the cluster's work. A checkpoint a minute passes, and so does any burst.
  rewrite: [{max: 240, per: 5m, coalesce: 1s}, {max: 64, per: 1h, coalesce: 20s}]
  recreate: [8/1m, {max: 8, per: 1h, coalesce: 30s}, {max: 12, per: 3h, coalesce: 5m}]
  # Rollouts and scaling do not count, unless a loop drives them.
  turnover: [{max: 20, per: 5m, coalesce: 5s}, {max: 5, per: 1h, coalesce: 2m}, {max: 7, per: 3h, coalesce: 5m}]
  runaway: [{max: 20, per: 5m, coalesce: 2s}, {max: 12, per: 10m, coalesce: 5s}, {max: 30, per: 1h, coalesce: 30s}]
  # Warnings: about 25 minutes, which is longer than a start-up.
  event: {max: 8, per: 1h, coalesce: 3m}
  # A conflict now and then is how optimistic locking works.
  conflict: [{max: 60, per: 5m, coalesce: 1s}, {max: 20, per: 1h, coalesce: 1m}]

# Per user and namespace: a loop too thin on each object to show there.
writerBudgets:
  noop: 3000/5m

# Findings get pasted into public bug reports. safe shows numbers, booleans, times, durations, quantities and the
# strings at the paths below, and a keyed hash of the rest. A Secret's values never show.
showValues: safe
safeFields:
  - metadata.labels["*"]
  - metadata.finalizers
  - metadata.ownerReferences[*].apiVersion
  - metadata.ownerReferences[*].uid
  - '*.metadata.labels["*"]'
  - '*.matchLabels["*"]'
  - "*.matchExpressions[*].key"
  - "*.matchExpressions[*].operator"
  - "*.matchExpressions[*].values"
  - '*.nodeSelector["*"]'
  - status.selector
  - "*.image"
  - "*.imagePullPolicy"
  - "*.name"
  - "*.namespace"
  - "*.kind"
  - "*.apiGroup"
  - "*.apiGroups"
  - "*.verbs"
  - "*.serviceAccountName"
  - "*ClassName"
  - "*.type"
  - "*.protocol"
  - "*.phase"
  - "*.mountPath"
  - "*.topologyKey"
  - '*.resources.limits["*"]'
  - '*.resources.requests["*"]'
  - rules[*].resources
  - "*.tolerations[*].key"
  - "*.tolerations[*].operator"
  - "*.tolerations[*].value"
  - "*.tolerations[*].effect"
  - spec.taints[*].key
  - spec.taints[*].value
  - spec.taints[*].effect
  - "*.failurePolicy"
  - "*.ip"
  - "*IP"
  - "*IPs"
  - "*.addresses"
  - "*.addresses[*].address"
  - "*.hostname"
  - "*.conditions[*].status"
  - "*.conditions[*].reason"

# The built-in rules: what is known to be healthy. They come after your rules and before your top level.
# `builtinRules: false` drops them.
rules:
  # Patroni keeps its leader lock, member state and log position in annotations, and renews them every 10 s.
  - name: patroni
    match: {resources: [configmaps, endpoints, pods]}
    ignoreFields:
      - metadata.annotations.leader
      - metadata.annotations.renewTime
      - metadata.annotations.acquireTime
      - metadata.annotations.transitions
      - metadata.annotations.optime
      - metadata.annotations.slots
      - metadata.annotations.retain_slots
      - metadata.annotations.status

  # These report or coordinate through an object that they rewrite on every pass.
  - name: status-boards
    match:
      resources: [configmaps]
      names: [cluster-autoscaler-status, cluster-kubestore, gke-common-webhook-heartbeat, "*-leader", "*-leader-*", "*-lock"]
    budgets: {noop: 120/1m, timestamp: 120/1m, rewrite: 120/1m, flap: 120/1m}

  # One party asks by setting a field, and the controller acknowledges by clearing it.
  - name: argo-cd-requests
    match: {resources: [applications.argoproj.io, applicationsets.argoproj.io]}
    ignoreFields:
      - operation
      - metadata.annotations["argocd.argoproj.io/refresh"]
      - metadata.annotations["argocd.argoproj.io/hydrate"]
      - metadata.annotations["argocd.argoproj.io/application-set-refresh"]
      - metadata.annotations["notified.notifications.argoproj.io"]
      - status.reconciledAt
      - status.operationState
      - status.history
  - name: flux-requests
    match: {resources: ["*.toolkit.fluxcd.io", "*.fluxcd.controlplane.io"]}
    ignoreFields:
      - metadata.annotations["reconcile.fluxcd.io/*"]
      - status.lastHandled*
  - name: external-secrets-refresh
    match: {resources: ["*.external-secrets.io"]}
    ignoreFields: [metadata.annotations.force-sync, status.refreshTime]
  # cert-manager's controllers pass an issuance from one to the next through these.
  - name: cert-manager-issuance
    match: {resources: [certificates.cert-manager.io]}
    ignoreFields: ["status.conditions[type=Issuing]", status.nextPrivateKeySecretName]
  # KEDA stamps each poll of an active scaler, and its Active condition follows the load.
  - name: keda-polls
    match: {resources: [scaledobjects.keda.sh, scaledjobs.keda.sh]}
    ignoreFields: [status.lastActiveTime, "status.conditions[type=Active]", status.health]
    budgets: {noop: 120/1m}

  # A heartbeat is a timestamp that is meant to move. Only a hot one is a loop.
  - name: heartbeats
    match:
      fields: ["*eartbeat*", "*.renewTime", 'metadata.annotations["*/leader"]', 'metadata.annotations["cluster-autoscaler.kubernetes.io/last-updated"]']
    budgets: {timestamp: 120/1m}
  # So is the time of a probe, but nothing needs to report one every few seconds.
  - name: probes
    match: {fields: ["*.lastProbeTime", "*.lastPollTime"]}
    budgets: {timestamp: [120/1m, {max: 80, per: 5m, coalesce: 1s}]}

  # Short-lived children are the purpose of these owners, and their Normal Events narrate each run.
  - name: batch-work
    match:
      resources:
        - jobs.batch
        - cronjobs.batch
        - scaledjobs.keda.sh
        - "*workflows.argoproj.io"
        - "*runs.tekton.dev"
        - "*.sparkoperator.k8s.io"
        - "*.actions.github.com"
        - "*.actions.summerwind.dev"
        - nodepools.karpenter.sh
      except: {eventTypes: [Warning]}
    budgets: {turnover: unlimited, runaway: unlimited, recreate: 60/1m, event: unlimited}

  # A transition time that moves without a transition is the classic self-waking controller, at any pace.
  - name: transition-times
    match: {subresources: [status], fields: ["*.lastTransitionTime"]}
    budgets: {timestamp: [20/1m, {max: 13, per: 1h, coalesce: 1m}]}
  # A time in a pod template replaces the pods, so a slow loop matters too.
  - name: template-times
    match: {fields: [spec.template]}
    budgets: {timestamp: [20/1m, {max: 13, per: 1h, coalesce: 1m}, {max: 10, per: 3h, coalesce: 5m}]}

  # Status reports a moving world: each pass may add and remove a condition, or stamp its time.
  # It is a loop when it goes on for minutes at one write in 15 s or faster.
  - name: status
    match: {subresources: [status]}
    budgets: &status
      noop: [120/1m, {max: 60, per: 15m, coalesce: 5s}]
      timestamp: [120/1m, {max: 40, per: 10m, coalesce: 1s}]
      reorder: [30/1m, {max: 13, per: 1h, coalesce: 1m}]
      fight: [12/1m, {max: 12, per: 1h, coalesce: 1m}]
      flap: [{max: 100, per: 5m, coalesce: 1s}, {max: 60, per: 15m, coalesce: 5s}]
      rewrite: {max: 1000, per: 30m, coalesce: 1s}
  # The same, for kinds that have no status subresource.
  - name: inline-status
    match: {fields: [status]}
    budgets: *status

  # Someone who is debugging deletes the same pod again and again.
  - name: people
    match: {except: {users: ["system:*"]}}
    budgets:
      turnover: [{max: 20, per: 5m, coalesce: 5s}, {max: 12, per: 1h, coalesce: 2m}, {max: 20, per: 3h, coalesce: 5m}]

  # These narrate scaling and periodic syncs. A loop behind them is found in its writes.
  - name: routine-events
    match:
      eventTypes: [Normal]
      reasons: [ScalingReplicaSet, SuccessfulRescale, "KEDAScaleTarget*", ReconciliationSucceeded, GitOperationSucceeded, ArtifactUpToDate, Valid, Sync, EnsuringLoadBalancer, EnsuredLoadBalancer, UpdatedLoadBalancer, Unconsolidatable, DisruptionBlocked, NoPods, ScaleDown]
    budgets: {event: unlimited}
  # A Normal Event has to repeat for an hour and a half, more often than every four minutes.
  - name: normal-events
    match: {eventTypes: [Normal]}
    budgets: {event: {max: 30, per: 2h, coalesce: 3m}}

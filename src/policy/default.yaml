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
# The labels that findings carry, such as [team].
findingLabels: []
# Refusing this many users at once means that the policy is wrong, not the writers.
breaker: {users: 20, per: 5m}

# Per object and user. N/D is exceeded by write N+1 within any trailing D.
# Writes within `coalesce` of the last counted one are not counted, so only a loop that lasts adds up.
# Most patterns have a quick limit for hot loops, and a patient one, over more than 5m, for slow loops.
# The patient limits here find loops. They refuse writes only where your own policy asks for it.
#
# A limit counts a write that shows every sign in `only` and none in `except`. The signs are the evidence:
#   answered  taken back within seconds        news      a new value or its rollback, in no hurry
#   regular   round after round, one period    progress  a ramp, or a count that moves on
#   noise     only a counter or an id is new   prompted  acts on someone else's real change
#   rolls     replaces pods or machines        busy      part of a pass that changes something else
#   unwanted  more children than asked for     manual    a person is one of the parties
#   scaling   the field is a replica count     pool      one of several workers that come and go
#   ownerless piles up without an owner        rerun     a finished job is run again by its creator
#   backoff   pauses that keep growing         bodiless  the log does not show what was written
#   even      each value stands equally long   resync    an object's first no-op in minutes
# A loop that is over only limits with `low: true` has the severity low.
budgets:
  # A resync every five minutes or slower passes.
  noop: [30/1m, {max: 13, per: 1h, coalesce: 1m, low: true}, {max: 0, per: 1h, only: [backoff], low: true}]
  timestamp:
    - 20/1m
    - {max: 40, per: 10m, coalesce: 1s}
    - {max: 13, per: 1h, coalesce: 1m, low: true}
  # A change of order alone is never useful.
  reorder: [8/1m, {max: 3, per: 3h, coalesce: 1m}, {max: 4, per: 6d, coalesce: 10m, only: [rolls]}]
  # Both sides count together.
  fight:
    - 8/1m
    - {max: 4, per: 2h, coalesce: 30s, except: [manual, news]}
    - {max: 5, per: 7d, coalesce: 10m, only: [answered]}
    - {max: 3, per: 5d, coalesce: 10m, only: [answered, rolls]}
    - {max: 12, per: 2h, coalesce: 30s, only: [manual], except: [news]}
    - {max: 12, per: 3h, coalesce: 30s, only: [news], except: [manual, progress], low: true}
  # Pausing and resuming a few times an hour passes.
  flap:
    - 12/1m
    - {max: 8, per: 3h, coalesce: 1m, only: [answered], except: [prompted]}
    - {max: 20, per: 1h, coalesce: 1m, except: [prompted, progress, scaling]}
    - {max: 8, per: 2h, coalesce: 1m, only: [even], except: [prompted, progress, scaling]}
    - {max: 8, per: 3h, coalesce: 1m, only: [rolls], except: [prompted, manual]}
    - {max: 8, per: 1h, coalesce: 1m, except: [prompted, progress], low: true}
    - {max: 12, per: 3h, coalesce: 5m, except: [prompted, progress, scaling], low: true}
    - {max: 5, per: 7d, coalesce: 10m, only: [answered, regular], except: [prompted], low: true}
  # Real changes are the cluster's work. A checkpoint a minute passes, and so does any burst.
  rewrite:
    - {max: 240, per: 5m, coalesce: 1s, except: [progress]}
    - {max: 64, per: 1h, coalesce: 20s, except: [progress, prompted, bodiless]}
    - {max: 140, per: 10m, coalesce: 1500ms, only: [noise]}
    - {max: 20, per: 15m, coalesce: 5s, only: [rolls], except: [manual]}
    - {max: 12, per: 2h, coalesce: 2m, only: [rolls, noise], except: [prompted, busy, manual]}
    - {max: 600, per: 30m, coalesce: 1s, low: true}
    - {max: 90, per: 1h, coalesce: 20s, only: [bodiless], low: true}
  # A list may well gain new members for a long time. The same one again is never meant.
  growth:
    - {max: 20, per: 1h, coalesce: 5s, only: [noise]}
    - {max: 30, per: 14d, coalesce: 10m, only: [noise]}
    - {max: 240, per: 5m, coalesce: 1s}
    - {max: 300, per: 1d, coalesce: 20s}
    - {max: 64, per: 6h, coalesce: 20s, low: true}
  recreate:
    - 8/1m
    - {max: 20, per: 10m, coalesce: 5s}
    - {max: 8, per: 1h, coalesce: 30s, except: [rerun, busy]}
    - {max: 12, per: 3h, coalesce: 5m, except: [rerun, busy]}
    - {max: 5, per: 7d, coalesce: 10m, only: [answered], except: [busy]}
    - {max: 12, per: 1h, coalesce: 30s, except: [busy], low: true}
  # Rollouts and scaling do not count, unless a loop drives them. Nor do children that finish.
  turnover:
    - {max: 20, per: 5m, coalesce: 5s, except: [pool]}
    - {max: 5, per: 1h, coalesce: 2m, except: [pool]}
    - {max: 7, per: 3h, coalesce: 5m, except: [pool]}
    - {max: 3, per: 12h, coalesce: 10m, only: [regular], except: [pool]}
    - {max: 20, per: 1h, coalesce: 1m, low: true}
    # A nightly restart may be meant.
    - {max: 3, per: 5d, coalesce: 3h, only: [regular], except: [pool], low: true}
  runaway:
    - {max: 40, per: 1m, only: [unwanted]}
    - {max: 20, per: 5m, coalesce: 2s}
    - {max: 12, per: 10m, coalesce: 5s}
    - {max: 30, per: 1h, coalesce: 30s}
    - {max: 16, per: 12h, coalesce: 10m, only: [ownerless], low: true}
  # Warnings: about 25 minutes, which is longer than a start-up.
  event: {max: 8, per: 1h, coalesce: 3m}
  # A conflict now and then is how optimistic locking works.
  conflict: [{max: 60, per: 5m, coalesce: 1s}, {max: 20, per: 1h, coalesce: 1m}]

# Per user and namespace: a loop too thin on each object to show there.
writerBudgets:
  # A resync is no loop, however many objects it covers.
  noop: [{max: 3000, per: 5m, except: [resync]}, {max: 3000, per: 5m, low: true}]
  timestamp: {max: 600, per: 20m, low: true}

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
  # A heartbeat is a timestamp that is meant to move. Only a hot one is a loop.
  - name: heartbeats
    match:
      fields: ["*eartbeat*", "*.renewTime", 'metadata.annotations["*/leader"]']
    budgets: {timestamp: 120/1m}
    writerBudgets: {timestamp: unlimited}
  # So is the time of a probe, but nothing needs to report one every few seconds.
  - name: probes
    match: {fields: ["*.lastProbeTime", "*.lastPollTime"]}
    budgets: {timestamp: [120/1m, {max: 80, per: 5m, coalesce: 1s}]}

  # A transition time that moves without a transition is the classic self-waking controller, at any pace.
  - name: transition-times
    match: {subresources: [status], fields: ["*.lastTransitionTime"]}
    budgets:
      timestamp:
        - 20/1m
        - {max: 40, per: 10m, coalesce: 1s}
        - {max: 13, per: 1h, coalesce: 1m, except: [prompted, busy]}
        - {max: 13, per: 1h, coalesce: 1m, low: true}
  # A time in a pod template replaces the pods, so a slow loop matters too.
  - name: template-times
    match: {fields: [spec.template]}
    budgets: {timestamp: [20/1m, {max: 13, per: 1h, coalesce: 1m}, {max: 10, per: 3h, coalesce: 5m}]}

  # Status reports a moving world: each pass may add and remove a condition, or stamp its time.
  # It is a loop when it goes on for minutes at one write in 15 s or faster.
  - name: status
    match: {subresources: [status]}
    budgets: &status
      noop: [120/1m, {max: 60, per: 15m, coalesce: 5s, low: true}]
      timestamp: [120/1m, {max: 40, per: 10m, coalesce: 1s}]
      reorder: [30/1m, {max: 13, per: 1h, coalesce: 1m}]
      fight: [12/1m, {max: 12, per: 1h, coalesce: 1m}, {max: 12, per: 7d, coalesce: 10m, only: [answered, regular], low: true}]
      flap: [{max: 100, per: 5m, coalesce: 1s}, {max: 55, per: 15m, coalesce: 8s}]
      rewrite:
        - {max: 400, per: 1m, only: [noise]}
        - {max: 100, per: 10m, coalesce: 1s, only: [noise]}
        - {max: 80, per: 20m, coalesce: 5s, only: [noise]}
        - {max: 1000, per: 30m, coalesce: 1s, except: [progress]}
        - {max: 1000, per: 30m, coalesce: 1s, low: true}
  # The same, for kinds that have no status subresource.
  - name: inline-status
    match: {fields: [status]}
    budgets: *status

  # Someone who is debugging deletes the same pod again and again.
  - name: people
    match: {except: {users: ["system:*", (unknown)]}}
    budgets:
      turnover: [{max: 20, per: 5m, coalesce: 5s}, {max: 12, per: 1h, coalesce: 2m}, {max: 20, per: 3h, coalesce: 5m}]

  # A Normal Event usually narrates a periodic pass. One that comes every few seconds for long does not.
  - name: normal-events
    match: {eventTypes: [Normal]}
    budgets: {event: [{max: 240, per: 1h, coalesce: 5s}, {max: 30, per: 2h, coalesce: 3m, low: true}]}

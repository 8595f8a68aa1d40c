name: Apache Spark
source: apache/spark 3.5, docs/running-on-kubernetes.md; not run
rules:
  # A driver adds executors for as long as its job needs more.
  - name: spark-executors
    match: {resources: [pods], labels: {spark-role: executor}}
    budgets:
      runaway: [{max: 200, per: 1h, coalesce: 10s}, {max: 30, per: 1h, coalesce: 30s, low: true}]
